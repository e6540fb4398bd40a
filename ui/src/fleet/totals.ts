import { useQuery } from '@tanstack/react-query';
import { every } from '../api/client';
import { useKinds } from '../api/kinds';
import { fleetQuery } from '../api/query';
import type { QuerySpec, QueryStatus } from '../api/types';
import { quantity, text, toneOf, type Tone } from '../lib/format';
import { shown } from '../parts/States';

const resources = ['cpu', 'memory'] as const;

const podStates: QuerySpec = { kinds: ['pods'], groupBy: ['cluster', 'Status'], limit: 10_000 };

const nodes: QuerySpec = {
  kinds: ['nodes'],
  groupBy: ['cluster', 'Status'],
  columns: resources.map((name) => ({ name, expression: `object.?status.?allocatable.?${name}.orValue('0')` })),
  limit: 10_000,
};

// What holds room on a node: containers and sidecars of pods that are placed and have not ended.
const running =
  "(object.spec.containers + object.spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('') == 'Always'))";
const requests: QuerySpec = {
  kinds: ['pods'],
  fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!=',
  groupBy: ['cluster'],
  columns: resources.map((name) => ({ name, expression: `${running}.map(c, c.?resources.?requests.?${name}.orValue('0'))` })),
  limit: 10_000,
};

type Amounts = Record<(typeof resources)[number], number>;

/** A member's numbers. What is not known, or not the user's to know, is undefined. */
export interface Totals {
  pods?: Record<Tone, number>;
  nodes?: { ready: number; all: number };
  allocatable?: Amounts;
  requested?: Amounts;
}

function groupsOf(status: QueryStatus | undefined, cluster: string) {
  const state = status?.members?.find(({ name }) => name === cluster)?.state;
  return state === 'Current' || state === 'Stale'
    ? (status!.groups ?? []).filter(({ key }) => key.cluster === cluster)
    : undefined;
}

const sum = <T>(items: T[], value: (item: T) => number) => items.reduce((total, item) => total + value(item), 0);

export function useTotals() {
  const kinds = useKinds().data;
  const ask = (topic: string, spec: QuerySpec) => ({ ...fleetQuery(topic, spec), enabled: !!kinds?.has(spec.kinds![0]!) });
  // Requests open every pod, so they are polled, and the more pods the more rarely.
  const requested = useQuery({
    ...ask('requests', requests),
    refetchInterval: (query) => every(Math.max(15_000, 2 * (query.state.data?.matched ?? 0)))(query),
  });
  const queries = [useQuery(ask('fleet', podStates)), useQuery(ask('fleet', nodes)), requested];

  const totalsOf = (cluster: string): Totals => {
    const [pods, nodes, requests] = queries.map((query) => groupsOf(shown(query), cluster));
    const amounts = (groups: typeof pods) =>
      groups && {
        cpu: sum(groups, ({ sums }) => quantity(sums?.cpu)),
        memory: sum(groups, ({ sums }) => quantity(sums?.memory)),
      };
    const having = (groups: NonNullable<typeof pods>, test: (status: string) => boolean) =>
      sum(groups, ({ key, count }) => (test(text(key.Status)) ? count : 0));
    const inTone = (tone: Tone) => having(pods!, (status) => podTone(status) === tone);
    return {
      pods: pods && { good: inTone('good'), warn: inTone('warn'), bad: inTone('bad'), idle: inTone('idle') },
      nodes: nodes && { ready: having(nodes, (status) => status.startsWith('Ready')), all: having(nodes, () => true) },
      allocatable: amounts(nodes),
      requested: amounts(requests),
    };
  };
  return {
    totalsOf,
    queries,
    clusters: [...new Set(queries.flatMap(({ data }) => data?.members?.map(({ name }) => name) ?? []))],
  };
}

/** A status that is not known to be harmless is a reason why a container stopped. */
export function podTone(status: string): Tone {
  if (status === 'Completed' || status === 'Succeeded') return 'idle';
  return toneOf(status) === 'idle' ? 'bad' : toneOf(status);
}
