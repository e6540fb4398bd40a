import { useIsFetching } from '@tanstack/react-query';
import { client, useAsk } from '../api/client';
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

/**
 * Asks one of the inventory's questions, for the URL's cluster and namespace. They read whole clusters, and some of them the
 * members themselves. So only a watch of the caller's own, the user or five minutes have one asked again, even after a failure.
 */
export function useSurvey(question: QuerySpec, { watched = false } = {}) {
  const [{ cluster, namespace }] = useAddress();
  const spec = { ...question, ...within(cluster, namespace) };
  const queryKey = [topic, spec];
  const query = useAsk({
    queryKey,
    queryFn: ({ signal }) => askInFull(spec, signal),
    meta: { polledOnly: !watched },
    refetchInterval: 5 * minute,
    staleTime: 5 * minute,
    gcTime: 5 * minute,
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
