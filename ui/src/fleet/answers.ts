import { keepPreviousData } from '@tanstack/react-query';
import { every, useAsk } from '../api/client';
import { codeOf } from '../api/http';
import { collectionPath, useKinds } from '../api/kinds';
import { useLive } from '../api/live';
import { fleetQuery } from '../api/query';
import type { QuerySpec, QueryStatus } from '../api/types';
import { shown } from '../parts/States';
import { nodeStates, problems, requests } from './questions';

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

/** Asks a question, and again when one of a kind changes. What else it depends on is left to the poll. */
function useWatched(id: 'pods' | 'nodes', title: string, spec: QuerySpec): Answer {
  const { data: kinds, error: unknown } = useKinds();
  const kind = kinds?.get(id);
  const options = fleetQuery(id, spec);
  const { error } = useAsk({ ...options, enabled: false });
  const refused = codeOf(error) === 403;
  // Waiting for the watch saves asking twice. Someone who is refused has none, and polls until they are allowed.
  const watching = useLive(id, kind && !refused ? collectionPath(kind) : undefined, '', 2000);
  const wanted = !!kind || !spec.kinds;
  return answerOf(title, useAsk({ ...options, enabled: kind ? watching || refused : wanted && !!(kinds ?? unknown) }), wanted);
}

/** The sums open every pod. So they wait for the counts, no change sets them off, and they rest ten times as long as they take. */
function useRequests({ status }: Answer): Answer {
  const clusterNames = status?.pods?.map(({ cluster }) => cluster) ?? [];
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
  const judged = useWatched('pods', 'Problems and pods', problems);
  return { problems: judged, nodes: useWatched('nodes', 'Nodes', nodeStates), requested: useRequests(judged) };
}

export type Answers = ReturnType<typeof useAnswers>;
