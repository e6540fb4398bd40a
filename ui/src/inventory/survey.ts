import { useIsFetching, type Query } from '@tanstack/react-query';
import { client, useAsk } from '../api/client';
import { isPassing } from '../api/http';
import { runQuery, within } from '../api/query';
import type { QuerySpec, QueryStatus } from '../api/types';
import { useAddress } from '../app/address';
import { minute } from '../lib/time';
import { shown } from '../parts/States';

export const topic = 'inventory';

/** As many groups as the server gives findings or releases. */
const mostGroups = 50_000;

/** An answer with the groups of its later pages. The other kinds of answer come in one. */
async function askInFull(spec: QuerySpec, signal: AbortSignal): Promise<QueryStatus> {
  const status = await runQuery(spec, signal);
  while (status.continue && status.groups!.length < mostGroups) {
    const page = await runQuery({ ...spec, continue: status.continue }, signal);
    status.groups = status.groups!.concat(page.groups ?? []);
    status.continue = page.continue;
  }
  return status;
}

const longestRest = 5 * minute;

/** A first answer is often partial while its kinds are being cached. So one that falls short is asked again, ever less often. */
function pace({ state }: Query<QueryStatus>): number {
  const fallsShort = state.error ? isPassing(state.error) : !state.data?.complete;
  return fallsShort ? Math.min(longestRest, 5000 * 2 ** (state.dataUpdateCount + state.errorUpdateCount)) : longestRest;
}

/**
 * Asks one of the inventory's questions, for the URL's cluster and namespace. They read whole clusters, and some of them the
 * members themselves, so no change sets one off unless it is watched.
 */
export function useSurvey(question: QuerySpec, { watched = false } = {}) {
  const [{ cluster, namespace }] = useAddress();
  const spec = { ...question, ...within(cluster, namespace) };
  const queryKey = [topic, spec];
  const query = useAsk({
    queryKey,
    queryFn: ({ signal }) => askInFull(spec, signal),
    meta: { polledOnly: !watched },
    refetchInterval: pace,
    staleTime: longestRest,
    gcTime: longestRest,
  });
  return {
    status: shown(query),
    error: query.error,
    at: query.dataUpdatedAt,
    isAsking: useIsFetching({ queryKey, exact: true }) > 0,
    askAgain: () => void client.refetchQueries({ queryKey, exact: true }),
  };
}

export type Survey = ReturnType<typeof useSurvey>;
