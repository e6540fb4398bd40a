import { expect, test } from '@playwright/test';
import type { KubeObject, Problem, QueryStatus } from '../src/api/types';
import { healthOf } from '../src/fleet/health';
import { containersOf, defaultContainer, reportOf } from '../src/lib/containers';
import { csvLine } from '../src/lib/csv';
import { concise, quantity, stateOf, toneOf } from '../src/lib/format';
import { mergePatch, rebase } from '../src/lib/merge';
import { parseQuestion } from '../src/lib/question';
import { effectOfRestart } from '../src/lib/restart';
import { fromYaml, toYaml } from '../src/lib/yaml';
import { questionOf } from '../src/search/groups';

test('YAML reads as it does in kubectl, and strings survive a round trip', () => {
  expect(fromYaml('\uFEFFmode: 0644\r\nflag: yes\r\nday: 2024-01-02\r\ntime: 1:30\r\n')).toEqual({
    mode: 420,
    flag: true,
    day: '2024-01-02',
    time: '1:30',
  });
  const strings = { on: 'off', y: 'n', octal: '0644', float: '1e3', empty: '', nothing: 'null', lines: 'a\r\n b\n\n', '<<': '=' };
  expect(fromYaml(toYaml(strings))).toEqual(strings);
  expect(() => fromYaml('a: 1\na: 2')).toThrow(/unique/);
  expect(() => fromYaml('a: 1\n---\nb: 2')).toThrow(/multiple documents/);
});

test('every short string of awkward characters survives YAML', () => {
  const strings = (length: number): string[] =>
    length ? ['', ...strings(length - 1).flatMap((rest) => [...' \n\ta#'].map((first) => first + rest))] : [''];
  for (const text of [...strings(4), '\u0085', 'a\u2028b', '\ufeff', '\x7f', '\ud800', `${'a'.repeat(50)}\r\n \n b`]) {
    const value = { [text]: [text, { text }], last: text };
    if (JSON.stringify(fromYaml(toYaml(value))) !== JSON.stringify(value)) expect(fromYaml(toYaml(value))).toEqual(value);
  }
  expect(toYaml({ a: '0o17', b: '0_x1', c: '1.2.3', d: 'x\n y\n', e: 15 })).toBe(
    'a: "0o17"\nb: "0_x1"\nc: 1.2.3\nd: |\n  x\n   y\ne: 15\n',
  );
  expect(fromYaml('[0o17, -0X1f, +0B11]')).toEqual([15, -31, 3]);
});

test('a restart says which pods it replaces', () => {
  expect(effectOfRestart({ updateStrategy: { type: 'OnDelete' } })).toContain('no pod is replaced');
  expect(effectOfRestart({ updateStrategy: { rollingUpdate: { partition: 2 } } })).toContain('from number 2');
  expect(effectOfRestart({ updateStrategy: { rollingUpdate: { partition: 0 } } })).toContain('Its pods are replaced');
});

test('a patch holds what changed and nothing else', () => {
  expect(mergePatch({ a: { b: 1, c: [1], constructor: 'x' }, d: 1 }, { d: 1, a: { c: [1, 2], b: 1 } })).toEqual({
    a: { c: [1, 2], constructor: null },
  });
});

test('a rebase keeps both sides, matches lists by name, and names the clashes', () => {
  const pod = (image: string, memory: string, ...more: { name: string }[]) => ({
    containers: [{ name: 'app', image, memory }, ...more],
  });
  expect(rebase({ ...pod('1', '1Gi'), gone: 1 }, pod('2', '1Gi'), { ...pod('1', '2Gi', { name: 'proxy' }), gone: 1 })).toEqual({
    merged: pod('2', '2Gi', { name: 'proxy' }),
    clashes: [],
  });
  expect(rebase(pod('1', '1Gi'), pod('2', '1Gi'), pod('3', '1Gi'))).toEqual({
    merged: pod('2', '1Gi'),
    clashes: ['containers[app].image'],
  });
});

test('a rebase leaves what they added where they have it, so that the diff is mine alone', () => {
  const { merged } = rebase({ image: '1', tty: true }, { image: '2', tty: true }, { image: '1', env: [], tty: true });
  expect(toYaml(merged)).toBe('image: "2"\nenv: []\ntty: true\n');
});

/** Rebases lists whose items are named by letters. */
function rebaseOrder(base: string, mine: string, theirs: string) {
  const list = (names: string) => ({ env: [...names].map((name) => ({ name })) });
  const { merged, clashes } = rebase(list(base), list(mine), list(theirs));
  return { order: (merged.env as { name: string }[]).map(({ name }) => name).join(''), clashes };
}

test("a rebase keeps each side's order of a list, or names the clash", () => {
  for (const [base, mine, theirs, order] of [
    ['ab', 'abM', 'ba', 'baM'],
    ['ab', 'abM', 'Tab', 'TabM'],
    ['ab', 'aMb', 'abT', 'aMbT'],
    ['abc', 'bac', 'abTc', 'baTc'],
    ['abc', 'ab', 'cba', 'ba'],
  ] as const) {
    expect(rebaseOrder(base, mine, theirs)).toEqual({ order, clashes: [] });
  }
  expect(rebaseOrder('abc', 'bac', 'acb')).toEqual({ order: 'bac', clashes: ['the order of env'] });
  expect(rebaseOrder('ab', 'aMb', 'ba').clashes).toEqual(['the order of env']);
  expect(rebaseOrder('a', 'aX', 'Xa').clashes).toEqual(['the order of env']);
});

test('no rebase undoes an order in silence', () => {
  const lists = (names: string): string[] => [
    '',
    ...[...names].flatMap((name) => lists(names.replace(name, '')).map((rest) => name + rest)),
  ];
  const pairs = (order: string) => [...order].flatMap((first, i) => [...order.slice(i + 1)].map((second) => first + second));
  const wrong = lists('abcM').flatMap((mine) =>
    lists('abcT').filter((theirs) => {
      const { order, clashes } = rebaseOrder('abc', mine, theirs);
      const arranged = [...pairs(mine), ...pairs(theirs)].filter((pair) => !pairs('abc').includes(pair));
      const wanted = [...'abcMT'].filter((name) =>
        'abc'.includes(name) ? mine.includes(name) && theirs.includes(name) : (mine + theirs).includes(name),
      );
      const undone = arranged.some(([first, second]) => pairs(order).includes(second! + first));
      return [...order].sort().join() !== wanted.sort().join() || undone !== clashes.length > 0;
    }),
  );
  expect(wrong).toEqual([]);
});

test('no part of a CSV cell is a formula', () => {
  expect(csvLine(['a;=1', 'a\t +1', 'a\r\n\n@b', 'a;"-1', ['x;=1'], '＝1', 'a-b=c'])).toBe(
    `"a;'=1","a\t' +1","a\r\n\n'@b","a;'""-1","[""x;'=1""]",'＝1,a-b=c\r\n`,
  );
  expect(csvLine(['=1', ' +1', '-1', -1, '@a', 'a,"b"\n', null, ['x']])).toBe(`'=1,' +1,'-1,-1,'@a,"a,""b""\n",,"[""x""]"\r\n`);
});

test('the search box tells words from CEL', () => {
  expect(parseQuestion('cluster api 1.25')).toMatchObject({ text: 'cluster api 1.25', where: '' });
  expect(parseQuestion("cluster == 'm1'")).toMatchObject({ text: '', where: "cluster == 'm1'" });
  expect(parseQuestion("has(object.a) && object.a == 'x where y'")).toMatchObject({ text: '', offset: 0 });
  expect(parseQuestion("podRequest(object, 'cpu').sign() > 0")).toMatchObject({ text: '' });
  expect(parseQuestion('nginx where true')).toEqual({ text: 'nginx', where: 'true', offset: 12 });
});

test('quantities are read by value', () => {
  expect(['250m', '16Gi', '2k', '1e3', 3].map(quantity)).toEqual([0.25, 2 ** 34, 2000, 1000, 3]);
});

test('a cluster is healthy only if the server checked all of it and found nothing', () => {
  const label = (answer: Partial<QueryStatus>) => {
    const judgement: QueryStatus = {
      total: answer.problems?.length ?? 0,
      matched: 0,
      complete: true,
      members: [{ name: 'a', state: 'Current' }],
      ...answer,
    };
    return Object.values(healthOf('a', undefined, judgement)).join(' ');
  };
  const root = (cluster: string, severity: string) => ({ cluster, severity }) as Problem;
  const effect = { ...root('b', 'warning'), root: root('b', 'critical') };
  expect(label({ problems: [root('b', 'critical')] })).toBe('good Healthy');
  expect(label({ problems: [root('a', 'warning')] })).toBe('warn 1 problem');
  expect(label({ problems: [root('a', 'critical'), root('a', 'warning')], total: 9 })).toBe('bad At least 2 problems');
  expect(label({ problems: [root('b', 'critical'), effect], total: 9 })).toBe('good Healthy');
  expect(label({ problems: [root('b', 'critical')], total: 9 })).toBe('idle Not fully checked');
  expect(label({ unchecked: [{ clusters: ['a'], why: 'forbidden' }] })).toBe('idle Not fully checked');
  expect(label({ members: [{ name: 'a', state: 'Stale' }] })).toBe('idle Not fully checked');
  const clean: QueryStatus = { total: 0, matched: 0, complete: true, members: [{ name: 'a', state: 'Current' }] };
  expect(healthOf('a', { state: 'lost', label: 'Unreachable' }, clean).tone).toBe('idle');
  expect(healthOf('a', undefined, undefined).label).toBe('Not checked');
});

test('no status word is green, and a pod that runs and is not ready is marked', () => {
  const tones = [
    ['1/1', '<none>'],
    ['0/1', '<none>'],
    ['1/11', '<none>'],
    ['1/1', '0/1'],
  ].map(([Ready, gates]) => toneOf(stateOf('Running', { Ready: Ready!, 'Readiness Gates': gates! })));
  expect(tones).toEqual(['active', 'warn', 'warn', 'warn']);
  expect(stateOf('Completed', { Ready: '0/1' })).toBe('Completed');
});

test('the default container is the one that holds the start up, and a report says how the last run ended', () => {
  const pod = (init: object, app: object) =>
    ({
      metadata: {},
      spec: { containers: [{ name: 'app' }], initContainers: [{ name: 'proxy', restartPolicy: 'Always' }, { name: 'init' }] },
      status: {
        initContainerStatuses: [
          { name: 'proxy', started: true },
          { name: 'init', ...init },
        ],
        containerStatuses: [{ name: 'app', ...app }],
      },
    }) as KubeObject;
  const crashing = {
    state: { waiting: { reason: 'CrashLoopBackOff' } },
    lastState: { terminated: { exitCode: 137, reason: 'OOMKilled' } },
  };
  expect(defaultContainer(pod(crashing, {}))).toBe('init');
  expect(defaultContainer(pod({ state: { terminated: { exitCode: 0 } } }, {}))).toBe('app');
  expect(
    containersOf(pod({ state: { terminated: { exitCode: 0, reason: 'Completed' } } }, crashing))
      .slice(1)
      .map(reportOf),
  ).toEqual([
    { state: 'Completed', details: [] },
    { state: 'CrashLoopBackOff', details: ['Its last run exited with 137 (OOMKilled)'] },
  ]);
});

test('a refusal keeps its reasons and its short values', () => {
  const long = JSON.stringify({ text: 'x'.repeat(300) });
  expect(concise(` "" is invalid: patch: Invalid value: ${JSON.stringify(long)}: unknown field`)).toBe('unknown field');
  expect(concise(`[a: Invalid value: "b": no, c: Invalid value: ${long}: immutable]`)).toBe(
    '[a: Invalid value: "b": no, c: immutable]',
  );
});

test("a group's search keeps the question, and there is none where it could miss the group's objects", () => {
  expect(questionOf({ key: { cluster: 'm1', status: 'A' }, count: 1 }, 'web where a || b', 'cluster, status', ['Status'])).toBe(
    'web where (a || b) && cluster == "m1" && "Status" in cells && cells["Status"] == "A"',
  );
  for (const value of [null, {}, '5m0s']) expect(questionOf({ key: { value }, count: 1 }, '', 'object.a', [])).toBeUndefined();
});
