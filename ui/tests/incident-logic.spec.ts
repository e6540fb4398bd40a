import { expect, test } from '@playwright/test';
import type { Kind } from '../src/api/kinds';
import type { KubeObject, Problem, QueryStatus, Row } from '../src/api/types';
import { outcomeOf } from '../src/drift/outcome';
import { arrange, type Cluster } from '../src/fleet/arrange';
import { parseWanted } from '../src/jump/wanted';
import { besidesUnchecked } from '../src/lib/coverage';
import type { Tone } from '../src/lib/format';
import { symptomsOf } from '../src/object/pod/symptoms';
import { judgementOf, readinessOf } from '../src/workload/copies';
import { Cursor, merged, type Line } from '../src/workload/logs/lines';
import { Runs } from '../src/workload/logs/runs';
import { byClaim, type Source } from '../src/workload/logs/sources';
import { selects, unionOf } from '../src/workload/selector';

test('the worst cluster and its group come first', () => {
  const cluster = (name: string, tone: Tone, env?: string): Cluster => ({
    name,
    health: { tone, label: '' },
    labels: env ? { env } : {},
  });
  const lost: Cluster = { ...cluster('z', 'idle', 'a'), connection: { state: 'lost', label: '' } };
  const clusters = [
    cluster('m10', 'good', 'a'),
    cluster('m2', 'good', 'a'),
    cluster('u', 'idle', 'a'),
    lost,
    cluster('w', 'warn'),
    cluster('x', 'bad', 'b'),
  ];
  const names = (label: string) => arrange(clusters, label).map(([value, some]) => `${value}: ${some.map(({ name }) => name)}`);
  expect(names('env')).toEqual(['b: x', 'undefined: w', 'a: z,u,m2,m10']);
  expect(names('constructor')).toEqual(['undefined: x,w,z,u,m2,m10']);
});

test("one query covers every copy's selector, and each copy keeps only its own pods", () => {
  const notCanary = { matchLabels: { app: 'b' }, matchExpressions: [{ key: 'track', operator: 'NotIn', values: ['canary'] }] };
  expect(unionOf([{ matchLabels: { app: 'a', tier: 'x' } }, notCanary, { app: 'c' }])).toBe('app in (a,b,c)');
  expect(unionOf(Array.from({ length: 200 }, (_, i) => ({ uid: String(i) })))).toBe('uid');
  const pods: Record<string, string>[] = [{ app: 'b' }, { app: 'b', track: 'canary' }, { app: 'a' }];
  expect(pods.map((labels) => selects(notCanary, labels))).toEqual([true, false, false]);
  expect(pods.map((labels) => selects({ matchExpressions: [{ key: 'track', operator: 'Exists' }] }, labels))).toEqual([
    false,
    true,
    false,
  ]);
  expect(selects({}, pods[0]!)).toBe(false);
});

test('a copy has no problem only in a fresh, whole answer that checked its cluster', () => {
  const copy = { cluster: 'a', apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } as Row;
  const clean: QueryStatus = { total: 0, matched: 0, complete: true, members: [{ name: 'a', state: 'Current' }] };
  const tone = (change: Partial<QueryStatus>, error: Error | null = null) =>
    judgementOf(copy, { status: { ...clean, ...change }, error }).tone;
  expect(tone({})).toBe('good');
  const broken = (apiVersion: string) =>
    tone({ total: 1, problems: [{ ...copy, apiVersion, severity: 'critical' } as Partial<Problem> as Problem] });
  expect(['apps/v1', 'example.com/v1'].map(broken)).toEqual(['bad', 'good']);
  expect([
    tone({}, new Error()),
    tone({ total: 1 }),
    tone({ members: [] }),
    tone({ unchecked: [{ clusters: ['a'], why: '' }] }),
  ]).toEqual(Array(4).fill('idle'));
  const cells: Row['cells'][] = [
    { Ready: '1/2', Available: 1 },
    { Desired: 3, Current: 3, Ready: 0 },
    { Completions: '0/1' },
    { Active: 0 },
  ];
  expect(cells.map((cells) => readinessOf({ ...copy, cells }))).toEqual(['1/2', '0/3', '0/1 completed', '0 active']);
});

test('a log that is resumed repeats no line and loses none, wherever it was cut', () => {
  const log = ['00.5Z a', '01Z b', '01.25Z c', '01.25Z c', '01.1Z d', '01.25Z e', '01.3Z f', '01.2Z g', '02Z h'].map(
    (line) => `2026-01-01T00:00:${line}`,
  );
  for (let cut = 1; cut <= log.length; cut++) {
    const cursor = new Cursor();
    expect(cursor.resume()).toBeUndefined();
    const before = log.slice(0, cut).flatMap((line) => cursor.read(line));
    const since = cursor.resume()!;
    const after = log.filter((line) => line.slice(0, 19) >= since.slice(0, 19)).flatMap((line) => cursor.read(line));
    expect([...before, ...after].map((line) => line.text).join('')).toBe('abccdefgh');
  }
});

test('a log that is resumed without a line that was read before has a gap, unless it is of another run', () => {
  /** Each reply is a run's number, and the seconds of its lines. A gap is a dash. */
  const shown = (...replies: [number, ...number[]][]) => {
    const cursor = new Cursor();
    const lines = replies.flatMap(([run, ...seconds]) => {
      cursor.resume(run);
      return seconds.flatMap((second) => cursor.read(`2026-01-01T00:00:0${second}Z ${second}`));
    });
    return lines.map(({ isGap, text }) => (isGap ? '-' : text)).join('');
  };
  expect(shown([0, 1, 2], [0], [0, 2, 3])).toBe('123');
  expect(shown([0], [0, 1])).toBe('1');
  expect(shown([0, 1, 2], [0, 5, 6], [0, 6, 7])).toBe('12-567');
  expect(shown([0, 1], [0, 1, 2], [1], [1, 3])).toBe('123');
  // The rest of the previous run was rotated away, and its new file is empty.
  expect(shown([0, 1], [0], [1, 3])).toBe('1-3');
});

test("lines are merged to the nanosecond and across zones, and a container's own order is kept", () => {
  const read = (...lines: string[]) => {
    const cursor = new Cursor();
    return lines.flatMap((line) => cursor.read(line) as Line[]);
  };
  const one = read('2026-01-01T00:00:00.000000002Z b', '2026-01-01T00:00:00.5Z d', '2026-01-01T00:00:00.1Z e', 'f');
  const other = read('2026-01-01T01:00:00.000000001+01:00 a', '2026-01-01T01:00:00.25+01:00 c');
  expect(
    merged(one, other)
      .map(({ text }) => text)
      .join(''),
  ).toBe('abcdef');
});

test('after a restart the rest of the previous run is read, and a run that the node has dropped is a gap', () => {
  const backlog = (isFinished: boolean, restarts: number, running: boolean) => {
    const runs = new Runs();
    runs.begin({ restarts: 3 } as Source);
    runs.isFinished = isFinished;
    const { readPrevious, hasGap } = runs.backlog({ restarts, running, ended: false, hasPrevious: true } as Source);
    return [readPrevious && 'previous', hasGap && 'gap'].filter(Boolean).join();
  };
  const restarts = [3, 4, 5, 6];
  expect(restarts.map((count) => backlog(true, count, true))).toEqual(['', 'previous', 'previous', 'previous,gap']);
  expect(restarts.map((count) => backlog(false, count, true))).toEqual(['', 'previous', 'previous,gap', 'previous,gap']);
  expect(restarts.map((count) => backlog(true, count, false))).toEqual(['', '', 'gap', 'gap']);
  expect(restarts.map((count) => backlog(false, count, false))).toEqual(['', 'gap', 'gap', 'gap']);
});

test('a member that lacks one kind is still called stale in the others', () => {
  const warnings = ['the data of cluster a is 9s old: it is away', 'pods are left unchecked: it is away'];
  const members = ['a', 'ab'].map((name) => ({ name, state: 'LeftOut' as const }));
  const status: QueryStatus = { total: 0, matched: 0, complete: false, members, warnings };
  expect(besidesUnchecked(status)).toEqual(status);
  expect(besidesUnchecked({ ...status, unchecked: [{ clusters: ['a', 'ab'], why: 'it is away' }] })).toEqual({
    members: [{ name: 'a', state: 'Stale', message: warnings[0] }],
    warnings: [],
  });
});

test('there is no drift only if two clusters were compared, and all that was asked for', () => {
  const title = (matched: number, ...states: ('Current' | 'Stale')[]) => {
    const members = states.map((state) => ({ name: '', state }));
    return outcomeOf({ total: 0, matched, complete: !states.includes('Stale'), members }, 'Pods').title;
  };
  expect(title(1, 'Current', 'Current')).toBe('No drift');
  expect(title(1, 'Current', 'Current', 'Stale')).toBe('No drift in what could be compared');
  expect(title(0, 'Current', 'Current', 'Stale')).toBe('No Pods match in what could be read');
  expect([title(1, 'Current'), title(1, 'Current', 'Stale'), title(0)]).toEqual(Array(3).fill('Nothing could be compared'));
});

test('failing containers get a stream first, and the clusters take turns', () => {
  const source = (cluster: string, pod: string, ready = true, succeeded = false) =>
    ({ cluster, pod, name: '', ready, succeeded }) as Source;
  const sources = [
    source('a', 'done', false, true),
    source('a', 'a1'),
    source('a', 'a2'),
    source('b', 'b1'),
    source('b', 'bad', false),
  ];
  expect(byClaim(sources).map(({ pod }) => pod)).toEqual(['bad', 'a1', 'b1', 'a2', 'done']);
});

test("a pod's symptoms are what its status says is wrong now", () => {
  const symptoms = (container: object, withPast = false) => {
    const pod = {
      metadata: {},
      spec: { containers: [{ name: 'app', resources: { limits: { memory: '64Mi' } } }] },
      status: { phase: 'Running', containerStatuses: [{ name: 'app', restartCount: 2, ...container }] },
    };
    return symptomsOf(pod as KubeObject, withPast);
  };
  const lastState = { terminated: { exitCode: 137, reason: 'OOMKilled', message: 'heap full\n' } };
  expect(symptoms({ state: { waiting: { reason: 'CrashLoopBackOff' } }, lastState })).toEqual([
    {
      reason: 'CrashLoopBackOff',
      details: [
        'Container app exited with 137 (OOMKilled), and has had 2 restarts.',
        'It ran out of memory, with a limit of 64Mi.',
        'Its last message: heap full',
      ],
      log: { container: 'app', previous: true, run: 2 },
    },
  ]);
  expect(symptoms({ state: { terminated: { exitCode: 127, reason: 'Error' } }, lastState })).toMatchObject([
    { details: [expect.stringContaining('command was not found')], log: { previous: false } },
  ]);
  const recovered = { ready: true, state: { running: {} }, lastState };
  expect([symptoms(recovered).length, symptoms(recovered, true).length]).toEqual([0, 1]);
  expect(symptoms({ state: { waiting: { reason: 'ContainerCreating' } } })).toEqual([]);
});

test('a jump is narrowed by a kind before a slash and a cluster after an at sign', () => {
  const kind = { id: 'services', resource: 'services', kind: 'Service', shortNames: ['svc'] } as Kind;
  expect(parseWanted(' SVC/Web@m1 ', [kind])).toEqual({ words: ['web'], kind, cluster: 'm1' });
  expect(parseWanted('shop/web@', [kind])).toEqual({ words: ['shop', 'web'] });
});
