import { expect, test } from '@playwright/test';
import type { Change, Json } from '../src/api/types';
import { linesOf } from '../src/changes/lines';
import { readPeriod, zoomedOut, type Period } from '../src/changes/period';
import { summaryOf } from '../src/changes/summary';
import { whyNotUndone } from '../src/changes/undo';
import { clock, hour, microTime, minute, readTime, withLocalTimes, zoneAt } from '../src/lib/time';

const noon = Date.parse('2026-03-01T12:00:00Z');
const field = (path: string, before: Json, after: Json) => ({ path, before, after });

const rollout = (cluster: string, minutes: number, from: string, to: string, more: Partial<Change> = {}): Change => ({
  ...{ cluster, apiVersion: 'apps/v1', kind: 'Deployment', namespace: 'shop', name: 'web' },
  ...{ id: `${cluster}-${minutes}`, time: microTime(noon + minutes * minute), type: 'Updated', manager: 'helm', group: to },
  fields: [field('spec.template.spec.containers[name=web].image', from, to)],
  ...more,
});

test('changes make the lines that the command prints', () => {
  const pod = (name: string, minutes: number, health: string) =>
    rollout('m1', minutes, '', health, { name, health, fields: [field('status.phase', 'a', 'b')] });
  const oldestFirst = [
    ...[rollout('m1', 0, 'v1', 'v2'), rollout('m1', 5, 'v2', 'v1')], // a canary, which is taken back
    ...[rollout('m2', 20, 'v1', 'v2'), pod('web-a', 21, 'NotReady'), rollout('m1', 22, 'v0', 'v2')],
    ...[pod('web-a', 23, 'Recovered'), pod('web-a', 24, 'NotReady'), pod('web-b', 25, 'NotReady')],
    rollout('m3', 100, 'v1', 'v2'),
  ];
  expect(linesOf(oldestFirst.toReversed()).map((line) => `${line.map(({ id }) => id)} ${summaryOf(...line)}`)).toEqual([
    'm3-100 image: v1 → v2',
    'm1-21,m1-24,m1-25 NotReady 3 times',
    'm1-23 Recovered',
    'm2-20,m1-22 image: <various> → v2',
    'm1-5 image: v2 → v1',
    'm1-0 image: v1 → v2',
  ]);
});

test('a summary shows what differs', () => {
  const long = 'registry.example/some/very/long/path/to/the/team/api:';
  for (const [wanted, fields] of Object.entries({
    'image: …h/to/the/team/api:2.1 → …h/to/the/team/api:2.2': [
      field('spec.containers[name=a].image', `${long}2.1`, `${long}2.2`),
    ],
    'replicas: 1 → 2, +1 more': [field('metadata.labels.v', '1', '2'), field('spec.replicas', 1, 2)],
    'data.x: <no line> → b': [field('data.x', 'a\n', 'a\nb\n')],
    'data.x: a=1 ⏎ d=1 → a=2 ⏎ d=2': [field('data.x', 'a=1\nb\nc\nd=1\n', 'a=2\nb\nc\nd=2\n')],
    'data.x: a ⏎ b → b ⏎ a': [field('data.x', 'a\nb\n', 'b\na\n')],
    'port: 80 → "80"': [field('spec.port', 80, '80')],
    'labels.a: <not set> → ""': [field('metadata.labels.a', null, '')],
    'data.password: changed (hidden)': [{ ...field('data.password', '(hidden)', '(hidden)'), hidden: true }],
  })) {
    expect(summaryOf(rollout('m1', 0, '', '', { fields }))).toBe(wanted);
  }
});

test('a time in a URL keeps its microseconds, and needs a zone and a date that exists', () => {
  expect(readTime('2026-03-01T12:00:00.123456789Z')).toBe('2026-03-01T12:00:00.123456Z');
  for (const text of ['2026-03-01T13:00+01:00', '2026-03-01T13:00:00 01:00']) expect(readTime(text)).toBe(microTime(noon));
  for (const text of ['', '14:05', '2026-03-01T12:00:00', '2026-02-30T12:00:00Z', '2026-13-01T12:00:00Z'])
    expect(readTime(text), text).toBeUndefined();
});

test('a period ends no later than the page, and can always be zoomed out of', () => {
  expect(readPeriod({ since: '6h', until: '2027-01-01T00:00:00Z' }, noon)).toEqual({
    since: noon - 6 * hour,
    until: noon,
    endsNow: true,
  });
  for (const since of ['0m', '99999999999d', '2026-03-01T12:00:01Z', 'soon'])
    expect(readPeriod({ since }, noon)).toBeInstanceOf(Error);
  let period = readPeriod({ since: '1s', until: '2026-02-01T00:00:00Z' }, noon);
  for (let i = 0; i < 30; i++) period = readPeriod(zoomedOut(period as Period, noon), noon);
  expect(period).toMatchObject({ endsNow: true });
});

test('the times in a message are spelled as the page spells its own', () => {
  const [first, second] = [noon, noon + hour].map((time) => `${clock(time)} ${zoneAt(time)}`);
  expect(withLocalTimes('from 2026-03-01T12:00:00Z to 2026-03-01T13:00:00.5Z: not 2026-13-01T12:00:00Z')).toBe(
    `from ${first} to ${second}: not 2026-13-01T12:00:00Z`,
  );
});

test('a revert that is sure to be refused has a reason in place of its button', () => {
  const why = (more: Partial<Change>) => whyNotUndone(rollout('m1', 0, 'v1', 'v2', more));
  for (const more of [{}, { reconstructed: true }, { type: 'Deleted' as const, fields: null }]) expect(why(more)).toBeUndefined();
  expect(why({ type: 'Created', fields: null, reconstructed: true })).toContain('not recorded');
  expect(why({ kind: 'Secret' })).toContain('Secret');
  expect(why({ fields: [field('status.phase', 'a', 'b')] })).toBe('Nothing to revert');
});
