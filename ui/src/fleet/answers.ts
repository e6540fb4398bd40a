import { keepPreviousData } from '@tanstack/react-query';
import { every, useAsk } from '../api/client';
import { codeOf } from '../api/http';
import { collectionPath, useKinds } from '../api/kinds';
import { useLive } from '../api/live';
import { fleetQuery } from '../api/query';
import type { QuerySpec, QueryStatus } from '../api/types';
import { distinct, text } from '../lib/format';
import { shown } from '../parts/States';
import { brokenOnes, checks, nodeStates, podStates, requests, type Checked } from './questions';

/** What is known of one of the view's questions. With a status and an error, the status is from before the error. */
export interface Answer {
  /** What it is about, for people. */
  title: string;
  status?: QueryStatus;
  error: Error | null;
  /** When the status came. */
  at: number;
  loading: boolean;
}

const answerOf = (title: string, query: ReturnType<typeof useAsk<QueryStatus>>, wanted: boolean): Answer =>
  wanted
    ? { title, status: shown(query), error: query.error, at: query.dataUpdatedAt, loading: query.isPending }
    : { title, error: null, at: 0, loading: false };

/** The members whose objects an answer has. */
export const answering = (status: QueryStatus | undefined) =>
  status?.members?.filter(({ state }) => state === 'Current' || state === 'Stale').map(({ name }) => name) ?? [];

/** Asks about all of a kind, and again when one of that kind changes. */
function useWatched(id: Checked, spec: QuerySpec): Answer {
  const kind = useKinds().data?.get(id);
  const options = fleetQuery(id, spec);
  const { error } = useAsk({ ...options, enabled: false });
  const refused = codeOf(error) === 403;
  // Waiting for the watch saves asking twice. Someone who is refused has none, and polls until they are allowed.
  const watching = useLive(id, kind && !refused ? collectionPath(kind) : undefined, '', 2000);
  return answerOf(checks[id].title, useAsk({ ...options, enabled: !!kind && (watching || refused) }), !!kind);
}

/** Looks for the broken ones of a kind, only in the members whose counts show any. It is refreshed with the counts. */
function useBroken(id: 'pods' | 'nodes', counts: Answer): Answer {
  const unwell = counts.status?.groups?.filter(({ key }) => checks[id].isBroken(text(key.Status), text(key.Ready))) ?? [];
  const clusterNames = distinct(unwell.map(({ key }) => text(key.cluster))).sort();
  const enabled = clusterNames.length > 0;
  const options = fleetQuery(id, { ...brokenOnes(id), clusters: { clusterNames } });
  return answerOf(counts.title, useAsk({ ...options, enabled, placeholderData: keepPreviousData }), enabled);
}

/** The sums open every pod. So they wait for the counts, no change sets them off, and they rest ten times as long as they take. */
function useRequests(pods: Answer): Answer {
  const clusterNames = answering(pods.status);
  const enabled = clusterNames.length > 0;
  const pace = every(15_000, 10);
  const query = useAsk({
    ...fleetQuery('requests', { ...requests, clusters: { clusterNames } }),
    enabled,
    meta: { polledOnly: true },
    refetchInterval: pace,
    staleTime: pace,
    gcTime: 300_000,
    placeholderData: keepPreviousData,
  });
  const answer = answerOf('requested CPU and memory', query, enabled);
  // Who is stale is for the counts to say, which are newer.
  const members = answer.status?.members?.map((member) =>
    member.state === 'Stale' ? { ...member, state: 'Current' as const } : member,
  );
  return { ...answer, status: answer.status && { ...answer.status, members } };
}

/** All that the Fleet view asks. */
export function useAnswers() {
  const pods = useWatched('pods', podStates);
  const nodes = useWatched('nodes', nodeStates);
  const requested = useRequests(pods);
  const broken: Record<Checked, Answer> = {
    nodes: useBroken('nodes', nodes),
    pods: useBroken('pods', pods),
    'deployments.apps': useWatched('deployments.apps', brokenOnes('deployments.apps')),
    'statefulsets.apps': useWatched('statefulsets.apps', brokenOnes('statefulsets.apps')),
    'daemonsets.apps': useWatched('daemonsets.apps', brokenOnes('daemonsets.apps')),
  };
  return { pods, nodes, requested, broken };
}

export type Answers = ReturnType<typeof useAnswers>;
