import { codeOf } from '../api/http';
import { kindOf, type Kind } from '../api/kinds';
import { runQuery, within } from '../api/query';
import type { QuerySpec, QueryStatus, Row } from '../api/types';
import { distinct } from '../lib/format';
import { workloads } from '../search/workloads';
import { ownNamespace } from '../session/namespace';
import type { Wanted } from './wanted';

/** The most objects that one query returns. */
const limit = 500;

/** These are searched even if they are not cached yet, or are in OpenSearch. */
const usualKinds = [...workloads, 'services'];

export interface Found {
  rows: Row[];
  /** How many objects match, which may be more than there are rows. */
  total: number;
  /** The IDs of the kinds that were searched. */
  kinds: string[];
  /** The only namespace that was searched, if so. */
  namespace?: string;
  /** The clusters that were stale, left out or closed to the user. */
  partial: string[];
  failures: Error[];
}

async function findIn(
  namespace: string | undefined,
  wanted: Wanted,
  known: Map<string, Kind>,
  signal: AbortSignal,
): Promise<Found> {
  const failures: Error[] = [];
  const ask = (spec: QuerySpec) =>
    runQuery({ ...spec, ...within(wanted.cluster, namespace), text: wanted.words.join(' '), limit }, signal).catch(
      (error: Error) => {
        failures.push(error);
        return [];
      },
    );
  const kindsOf = (statuses: QueryStatus[]) =>
    statuses.flatMap(({ kinds = [] }) => kinds.flatMap((kind) => kindOf(known, kind)?.id ?? []));

  // The shortest names that have a word come first, so that a limit cuts the pods and Events of a workload and not the workload.
  const inName = wanted.words.map((word) => `object.metadata.name.contains(${JSON.stringify(word)})`).slice(0, 4);
  const closeness = { name: 'far', expression: `size(object.metadata.name) + (${inName.join(' || ')} ? 0 : 1000)` };
  const cached = wanted.kind ? [] : [await ask({ columns: [closeness], sort: ['far'] })].flat();
  // Each of the others is asked for alone, since one query cannot span the cache and OpenSearch.
  const others = wanted.kind ? [wanted.kind.id] : usualKinds.filter((id) => known.has(id) && !kindsOf(cached).includes(id));
  const statuses = [cached, ...(await Promise.all(others.map((id) => ask({ kinds: [id], sort: ['name'] }))))].flat();
  signal.throwIfAborted();
  return {
    rows: statuses.flatMap(({ rows = [] }) => rows),
    total: statuses.reduce((sum, { total }) => sum + total, 0),
    kinds: kindsOf(statuses),
    namespace,
    partial: distinct(
      statuses.flatMap(({ members = [] }) => members.flatMap(({ name, state }) => (state === 'Current' ? [] : name))),
    ),
    failures,
  };
}

/** Looks for objects in every namespace or, for someone who is refused that, in the one that the page shows. */
export async function findObjects(wanted: Wanted, known: Map<string, Kind>, namespace: string | undefined, signal: AbortSignal) {
  const found = await findIn(ownNamespace() || undefined, wanted, known, signal);
  const refused = found.failures.some((error) => codeOf(error) === 403);
  return refused && namespace ? findIn(namespace, wanted, known, signal) : found;
}
