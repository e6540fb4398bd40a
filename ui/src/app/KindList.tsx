import { useState } from 'react';
import { Link, useLocation } from 'wouter';
import { useKinds, type Kind } from '../api/kinds';
import { workloads } from '../search/workloads';
import { browseUrl, useAddress } from './address';

const common = {
  Workloads: workloads,
  'Network and data': ['services', 'ingresses.networking.k8s.io', 'configmaps', 'secrets', 'persistentvolumeclaims'],
  Clusters: ['nodes', 'namespaces', 'events'],
};

const isCustom = ({ group }: Kind) => group.includes('.') && (!group.endsWith('.k8s.io') || group.startsWith('gateway.'));

const isCalled = ({ id, kind, shortNames }: Kind, word: string) =>
  id.includes(word) || kind.toLowerCase().includes(word) || shortNames.includes(word);

function sectionsOf(kinds: Map<string, Kind>): [string, Kind[]][] {
  const listed = Object.values(common).flat();
  const rest = [...kinds.values()].filter(({ id }) => !listed.includes(id)).sort((a, b) => a.title.localeCompare(b.title));
  return [
    ...Object.entries(common).map(([name, ids]): [string, Kind[]] => [name, ids.flatMap((id) => kinds.get(id) ?? [])]),
    ['Custom', rest.filter(isCustom)],
    ['Other', rest.filter((kind) => !isCustom(kind))],
  ];
}

/** Links to every kind. They keep the cluster and namespace that are being browsed. */
export function KindList() {
  const { data: kinds } = useKinds();
  const [path] = useLocation();
  const [{ cluster, namespace }] = useAddress();
  const [wanted, setWanted] = useState('');
  if (!kinds) return null;

  const sections = sectionsOf(kinds)
    .map(([name, all]) => [name, all.filter((kind) => isCalled(kind, wanted.trim().toLowerCase()))] as const)
    .filter(([, found]) => found.length > 0);
  return (
    <div className="kinds">
      <input
        aria-label="Find a kind"
        placeholder="Find a kind…"
        value={wanted}
        onChange={(event) => setWanted(event.target.value)}
      />
      {sections.map(([name, found]) => (
        <details key={name} open={name !== 'Other' || !!wanted}>
          <summary>{name}</summary>
          {found.map(({ id, title }) => (
            <Link
              key={id}
              href={browseUrl(id, { cluster, namespace })}
              title={id}
              aria-current={path === browseUrl(id) ? 'page' : undefined}
            >
              <span className="clip">{title}</span>
            </Link>
          ))}
        </details>
      ))}
      {sections.length === 0 && <p className="muted">No such kind is cached.</p>}
    </div>
  );
}
