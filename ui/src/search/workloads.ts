import { useAsk } from '../api/client';
import { useKinds } from '../api/kinds';
import { byName, runQuery } from '../api/query';
import type { QuerySpec } from '../api/types';

export const workloads = ['pods', 'deployments.apps', 'statefulsets.apps', 'daemonsets.apps', 'jobs.batch', 'cronjobs.batch'];

/**
 * A search without kinds covers only what is cached already. This names the workloads, which has those that are cached on demand
 * cached, and returns whether the search can go ahead. If it fails, the search's own warning still says what was covered.
 */
export function useCachedWorkloads(place: QuerySpec, wanted: boolean): boolean {
  const { data: known, isPending: discovering } = useKinds();
  const kinds = workloads.filter((id) => known?.has(id));
  const enabled = wanted && kinds.length > 0;
  const { isPending } = useAsk({
    queryKey: ['workloads', kinds, place],
    // Each is named alone, since one query cannot span the cache and OpenSearch.
    queryFn: ({ signal }) =>
      Promise.allSettled(kinds.map((id) => runQuery({ kinds: [id], ...place, fieldSelector: byName('-'), limit: 1 }, signal))),
    meta: { polledOnly: true },
    enabled,
  });
  return enabled ? !isPending : !wanted || !discovering;
}
