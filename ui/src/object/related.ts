import { useAsk } from '../api/client';
import { collectionPath, kindOf, useKinds, type Kind } from '../api/kinds';
import { useLive } from '../api/live';
import { qualifiedName, type Ref } from '../api/object';
import { byName, fleetQuery } from '../api/query';
import type { Edge, QueryStatus, Row } from '../api/types';
import { useAddress } from '../app/address';
import { isWorkload } from '../lib/workloads';

export const mostRelated = 10_000;

export const useRelatedLimit = () => (useAddress()[0].more ? mostRelated : 500);

/** What belongs with an object. It is watched, and so are pods, which change most. */
export function useRelated(of: Ref) {
  const { cluster, kind, namespace, name } = of;
  const query = useAsk(fleetQuery('related', { related: { cluster, kind: kind.id, namespace, name }, limit: useRelatedLimit() }));
  const pods = useKinds().data?.get('pods');
  useLive('related', query.data && pods && collectionPath(pods, namespace));
  useLive('related', query.data && collectionPath(kind, namespace), byName(qualifiedName(of)));
  return query;
}

/** The topmost workload among an object and its owners, as a pod's Deployment is. */
export function workloadAbove(of: Ref, related: QueryStatus | undefined, kinds: Map<string, Kind> | undefined): Ref | undefined {
  const { rows = [], edges = [] } = related ?? {};
  let found = isWorkload(of.kind) ? of : undefined;
  // Owners can form a circle.
  for (let row = rows[0], seen = new Set<Row>(); row && !seen.has(row);) {
    seen.add(row);
    const kind = kindOf(kinds, row);
    if (kind && isWorkload(kind)) found = { ...of, kind, name: row.name };
    const owner = edges.find(({ type, to }) => type === 'Owns' && to === row!.uid)?.from;
    row = rows.find(({ uid }) => uid === owner);
  }
  return found;
}

/** Puts rows in columns, such that every edge leads to the right. */
export function layers(rows: Row[], edges: Edge[]): Row[][] {
  const depth = new Map(rows.map(({ uid }) => [uid, 0]));
  // The rounds are counted, because owners can form a circle.
  for (let round = 0; round < 8; round++) {
    for (const { from, to } of edges) depth.set(to, Math.max(depth.get(to)!, Math.min(depth.get(from)! + 1, 8)));
  }
  // What nothing leads to, such as a Service, stands next to what it leads to.
  for (const { uid } of rows) {
    const targets = edges.filter(({ from }) => from === uid).map(({ to }) => depth.get(to)!);
    if (depth.get(uid) === 0 && targets.length > 0) depth.set(uid, Math.min(...targets) - 1);
  }
  const depths = [...new Set(depth.values())].sort((a, b) => a - b);
  return depths.map((at) => rows.filter(({ uid }) => depth.get(uid) === at));
}
