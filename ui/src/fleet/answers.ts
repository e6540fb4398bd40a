import { every, useAsk } from '../api/client';
import { codeOf } from '../api/http';
import { collectionPath, useKinds } from '../api/kinds';
import { useLive } from '../api/live';
import { fleetQuery, within } from '../api/query';
import type { QuerySpec, QueryStatus } from '../api/types';
import { staleIn } from '../lib/coverage';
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

/** The stale members by name. Each answer has another age for one, so the notice and the tile both take that of the first. */
export const staleMembers = (answers: Answer[]) =>
  new Map(answers.toReversed().flatMap(({ status }) => staleIn(status ?? {}).map((member) => [member.name, member] as const)));

/** Asks a question, and again when one of a kind changes. What else it depends on is left to the poll. */
function useWatched(id: 'pods' | 'nodes', title: string, spec: QuerySpec): Answer {
  const { data: kinds, error: unknown } = useKinds();
  const kind = kinds?.get(id);
  const options = fleetQuery(id, spec);
  const { error } = useAsk({ ...options, enabled: false });
  const refused = codeOf(error) === 403;
  // Waiting for the watch saves asking twice. Someone who is refused has none, and polls until they are allowed.
  const watching = useLive(id, kind && !refused ? collectionPath(kind, spec.namespaces?.[0]) : undefined, '', 2000);
  const wanted = !!kind || !spec.kinds;
  return answerOf(title, useAsk({ ...options, enabled: kind ? watching || refused : wanted && !!(kinds ?? unknown) }), wanted);
}

/** The sums open every pod. So they wait for the counts, no change sets them off, and they rest ten times as long as they take. */
function useRequests({ status }: Answer, namespace?: string): Answer {
  const clusterNames = status?.pods?.map(({ cluster }) => cluster) ?? [];
  const enabled = clusterNames.length > 0;
  const pace = every(15_000, 10);
  const query = useAsk({
    ...fleetQuery('requests', { ...requests, ...within('', namespace), clusters: { clusterNames } }),
    enabled,
    meta: { polledOnly: true },
    refetchInterval: pace,
    staleTime: pace,
    gcTime: 300_000,
    // The sums stand while a cluster comes or goes, but not for another namespace.
    placeholderData: (data, last) =>
      (last?.queryKey[1] as QuerySpec | undefined)?.namespaces?.[0] === namespace ? data : undefined,
  });
  const answer = answerOf('requested CPU and memory', query, enabled);
  // Who is stale is for the counts to say, which are newer.
  const members = answer.status?.members?.map((member) =>
    member.state === 'Stale' ? { ...member, state: 'Current' as const } : member,
  );
  return { ...answer, status: answer.status && { ...answer.status, members, warnings: undefined } };
}

/** All that the Fleet view asks. */
export function useAnswers(cluster?: string, namespace?: string) {
  const judged = useWatched('pods', 'Problems and pods', { ...problems, ...within(cluster, namespace) });
  const nodes = useWatched('nodes', 'Nodes', { ...nodeStates, ...within(cluster) });
  return { problems: judged, nodes, requested: useRequests(judged, namespace) };
}

export type Answers = ReturnType<typeof useAnswers>;
