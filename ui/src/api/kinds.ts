import { groupOf } from '../lib/apigroup';
import { ownNamespace } from '../session/namespace';
import { every, useAsk } from './client';
import { request, scopePath } from './http';
import { moment } from './moment';

/** A kind that the scope serves, in its preferred version. */
export interface Kind {
  /** As kubectl and queries spell it: pods, deployments.apps. */
  id: string;
  group: string;
  version: string;
  resource: string;
  kind: string;
  /** The plural, for people: ReplicaSets. */
  title: string;
  shortNames: string[];
  namespaced: boolean;
  subresources: string[];
}

interface Discovery {
  items: {
    metadata: { name?: string };
    versions?: {
      version: string;
      resources?: {
        resource: string;
        responseKind?: { kind: string };
        shortNames?: string[];
        scope: string;
        verbs: string[];
        subresources?: { subresource: string }[];
      }[];
    }[];
  }[];
}

const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

async function discover(signal: AbortSignal): Promise<Map<string, Kind>> {
  const lists = await Promise.all(['api', 'apis'].map((root) => request<Discovery>(`${scopePath}/${root}`, { accept, signal })));
  const kinds = new Map<string, Kind>();
  for (const { metadata, versions = [] } of lists.flatMap((list) => list.items)) {
    const group = metadata.name ?? '';
    for (const { version, resources = [] } of versions) {
      for (const { resource, responseKind, shortNames = [], scope, verbs, subresources = [] } of resources) {
        const id = group ? `${resource}.${group}` : resource;
        // What cannot be watched is not cached, and so is out of a query's reach.
        if (kinds.has(id) || !responseKind || !verbs.includes('watch')) continue;
        const { kind } = responseKind;
        const title = [...resource].map((letter, i) => (kind[i]?.toLowerCase() === letter ? kind[i] : letter)).join('');
        const namespaced = scope === 'Namespaced';
        kinds.set(id, {
          id,
          group,
          version,
          resource,
          kind,
          title,
          shortNames,
          namespaced,
          subresources: subresources.map((s) => s.subresource),
        });
      }
    }
  }
  return kinds;
}

export const useKinds = () =>
  useAsk({ queryKey: ['kinds'], queryFn: ({ signal }) => discover(signal), refetchInterval: every(60_000) });

/** The kind of a row, or of an owner reference. */
export function kindOf(kinds: Map<string, Kind> | undefined, of: { apiVersion: string; kind: string }): Kind | undefined {
  const group = groupOf(of);
  return [...(kinds?.values() ?? [])].find((kind) => kind.kind === of.kind && kind.group === group);
}

export const isEvent = ({ resource, kind }: { resource: string; kind: string }) => resource === 'events' && kind === 'Event';

export function collectionPath(kind: Kind, namespace = ''): string {
  const root = kind.group ? `apis/${kind.group}/${kind.version}` : `api/${kind.version}`;
  namespace ||= ownNamespace();
  const inside = kind.namespaced && namespace ? `namespaces/${encodeURIComponent(namespace)}/` : '';
  return `${scopePath}${moment ? `/at/${moment}` : ''}/${root}/${inside}${kind.resource}`;
}
