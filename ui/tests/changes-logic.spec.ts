import { expect, test } from '@playwright/test';
import { readFileSync } from 'node:fs';
import type { Change, Json } from '../src/api/types';
import { linesOf } from '../src/changes/lines';
import { readPeriod, zoomedOut, type Period } from '../src/changes/period';
import { summaryOf } from '../src/changes/summary';
import { whyNotUndone } from '../src/changes/undo';
import { clock, hour, microTime, readTime, withLocalTimes, zoneAt } from '../src/lib/time';

const noon = Date.parse('2026-03-01T12:00:00Z');
const field = (path: string, before: Json, after: Json) => ({ path, before, after });

// A Go test gives fleetlens changes the same cases, and says how to read them.
test('changes make the lines that the command prints', () => {
  const file = new URL('../../internal/cli/report/testdata/timeline.json', import.meta.url);
  const { usual, cases }: { usual: Change; cases: Record<string, { changes: Partial<Change>[]; lines: string[] }> } = JSON.parse(
    readFileSync(file, 'utf8'),
  );
  expect(cases).not.toEqual({});
  for (const [name, { changes, lines }] of Object.entries(cases)) {
    // The page has a chip for what is reconstructed, and a sign for a line break.
    const shown = linesOf(changes.map((change) => ({ ...usual, ...change })).reverse()).map(
      (line) => `${line.map(({ id }) => id)} ${summaryOf(...line)}${line[0].reconstructed ? ' (reconstructed)' : ''}`,
    );
    expect.soft(shown, name).toEqual(lines.map((line) => line.replaceAll('\n', ' ⏎ ')));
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
  const update = { apiVersion: 'v1', kind: 'Service', type: 'Updated', fields: [field('spec.type', 'a', 'b')] } as Change;
  const why = (more: Partial<Change>) => whyNotUndone({ ...update, ...more });
  for (const more of [{}, { reconstructed: true }, { type: 'Deleted' as const, fields: null }]) expect(why(more)).toBeUndefined();
  expect(why({ type: 'Created', fields: null, reconstructed: true })).toContain('not recorded');
  expect(why({ kind: 'Secret' })).toContain('Secret');
  expect(why({ fields: [field('status.phase', 'a', 'b')] })).toBe('Nothing to revert');
});
