import { useAsk } from '../api/client';
import { useKinds } from '../api/kinds';
import { byName, fleetQuery } from '../api/query';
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
    ...fleetQuery('workloads', { kinds, ...place, fieldSelector: byName('-'), limit: 1 }),
    enabled,
  });
  return enabled ? !isPending : !wanted || !discovering;
}
