import { person, scope } from '../api/session';
import type { QuerySpec, QueryStatus } from '../api/types';

// Someone with rights in one namespace chooses it once. It then stands in wherever a view would ask about all namespaces.

const storageKey = () => `namespace ${person?.id} ${scope}`;

let loaded: string | null = null;

/** Reads the person's choice, and returns whether they have made one. It then holds while the page is loaded. */
export function loadNamespace(): boolean {
  loaded = localStorage.getItem(storageKey());
  return loaded !== null;
}

/** The chosen namespace, or empty text for all. */
export const ownNamespace = () => loaded ?? '';

export function chooseNamespace(namespace: string) {
  localStorage.setItem(storageKey(), namespace);
  location.reload();
}

/** Asks a question in the chosen namespace, unless it names its own. A judgement then says that the rest is unchecked. */
export async function narrowly(spec: QuerySpec, ask: (spec: QuerySpec) => Promise<QueryStatus>): Promise<QueryStatus> {
  const namespace = ownNamespace();
  if (!namespace || spec.namespaces || spec.related) return ask(spec);
  const status = await ask({ ...spec, namespaces: [namespace] });
  const clusters = status.members?.map(({ name }) => name) ?? [];
  if (clusters.length === 0 || !('problems' in spec || 'check' in spec)) return status;
  const rest = { clusters, what: ['nodes and other namespaces'], why: `you have chosen the namespace ${namespace}` };
  return { ...status, complete: false, unchecked: [...(status.unchecked ?? []), rest] };
}
