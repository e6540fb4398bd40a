import { Box, Boxes, Compass, List, Server, type LucideIcon } from 'lucide-react';
import { isEvent, kindOf, type Kind } from '../api/kinds';
import type { Row } from '../api/types';
import { browseUrl, fleetUrl, objectUrl, withQuery, workloadUrl } from '../app/address';
import { inventoryTabs } from '../inventory/tabs';
import { byNumber, plural } from '../lib/format';
import { groupBy } from '../lib/group';
import { isWorkload } from '../lib/workloads';
import { distance, namesOf, type Wanted } from './wanted';

/** Somewhere to jump to. */
export interface Place {
  url: string;
  title: string;
  /** What it is, and where. */
  note: string;
  Icon: LucideIcon;
  /** How far it is from what was typed. */
  distance: number;
}

const views: [path: string, title: string, ...otherNames: string[]][] = [
  ['/', 'Fleet', 'problems', 'clusters'],
  ['/changes', 'Changes', 'timeline', 'history'],
  ['/search', 'Search'],
  ['/drift', 'Drift'],
  ...Object.entries(inventoryTabs).map(([id, title]): [string, string, string] => [`/inventory/${id}`, title, 'inventory']),
];

/** The views, kinds and clusters that have every word in a name of theirs. The page knows them all, so they are there at once. */
export function fixedPlaces({ words, ...narrowed }: Wanted, kinds: Kind[], clusters: string[], namespace?: string): Place[] {
  const place = (url: string, note: string, Icon: LucideIcon, title: string, ...others: string[]): Place[] => {
    const names = [title, ...others];
    const matches = words.every((word) => names.some((name) => name.toLowerCase().includes(word)));
    return matches ? [{ url, title, note, Icon, distance: Math.min(...names.map((name) => distance(name, words))) }] : [];
  };
  const ofKind = (kind: Kind) =>
    place(browseUrl(kind.id, { cluster: narrowed.cluster, namespace }), `Kind · ${kind.id}`, List, kind.title, ...namesOf(kind));
  if (narrowed.kind) return words.length === 0 ? ofKind(narrowed.kind) : [];
  if (narrowed.cluster) return words.length > 0 ? kinds.flatMap(ofKind) : [];
  const ofViews = views.flatMap(([path, ...names]) => place(withQuery(path, { namespace }), 'View', Compass, ...names));
  if (words.length === 0) return ofViews;
  return [
    ...ofViews,
    ...clusters.flatMap((cluster) => place(fleetUrl({ cluster, namespace }), 'Cluster', Server, cluster)),
    ...kinds.flatMap(ofKind),
  ];
}

/** How many clusters' copies of one object are listed, so that they do not crowd out everything else. */
const mostCopies = 3;

/** Controllers make these, and name them after the object that is more likely to be meant. */
const namesakes = ['Endpoints', 'EndpointSlice', 'ReplicaSet', 'ControllerRevision'];

/** The places of some objects. A workload's page across clusters comes before its copies. */
export function objectPlaces(rows: Row[], wanted: Wanted, known: Map<string, Kind>): Place[] {
  const objects = groupBy(rows, ({ apiVersion, kind, namespace, name }) => [apiVersion, kind, namespace, name].join('/'));
  return [...objects.values()]
    .flatMap((copies) => {
      const kind = kindOf(known, copies[0]!);
      // An Event has the name of what it is about.
      return kind && (wanted.kind || !isEvent(kind)) ? { ...copies[0]!, kind, copies } : [];
    })
    .sort((a, b) => a.name.length - b.name.length || Number(isWorkload(b.kind)) - Number(isWorkload(a.kind)))
    .flatMap(({ kind, namespace, name, copies }) => {
      const place = (url: string, where: string, Icon: LucideIcon): Place => ({
        url,
        title: name,
        note: [kind.kind, namespace, where].filter(Boolean).join(' · '),
        Icon,
        distance: distance(name, wanted.words) + (namesakes.includes(kind.kind) ? 2 : 0),
      });
      const each = copies
        .sort((a, b) => byNumber(a.cluster, b.cluster))
        .map((copy) => place(objectUrl(kind.id, copy), copy.cluster, Box));
      if (isWorkload(kind) && !wanted.cluster) {
        return [
          place(workloadUrl(kind.id, { namespace, name }), 'every cluster', Boxes),
          ...(each.length > mostCopies ? [] : each),
        ];
      }
      return each.length > mostCopies
        ? place(browseUrl(kind.id, { namespace, q: name }), plural(each.length, 'cluster'), Boxes)
        : each;
    });
}
