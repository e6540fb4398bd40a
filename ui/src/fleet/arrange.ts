import { byNumber } from '../lib/format';
import { groupBy } from '../lib/group';
import { worstFirst, type Connection, type Health } from './health';

/** What the Fleet view knows of a cluster, apart from its numbers. */
export interface Cluster {
  name: string;
  health: Health;
  labels: Record<string, string>;
  /** A sentence on how old its data is and why, if that is not current. */
  staleness?: string;
  // These are of the present, and only for someone who may list the members.
  connection?: Connection;
  version?: string;
}

export const isCutOff = ({ connection }: Cluster) => !!connection && connection.state !== 'connected';

export const factsOf = ({ version, labels }: Cluster) =>
  [version, ...Object.entries(labels).map((label) => label.join('='))].filter(Boolean).join(' · ');

export function hasWords(cluster: Cluster, words: string): boolean {
  const text = `${cluster.name} ${factsOf(cluster)}`.toLowerCase();
  return words
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** Puts clusters in groups by a label's value, which is undefined where they lack it. The worst cluster and its group come first. */
export function arrange(clusters: Cluster[], label = ''): [value: string | undefined, Cluster[]][] {
  const sorted = clusters.toSorted(
    (a, b) =>
      worstFirst.indexOf(a.health.tone) - worstFirst.indexOf(b.health.tone) ||
      Number(isCutOff(b)) - Number(isCutOff(a)) ||
      byNumber(a.name, b.name),
  );
  return [...groupBy(sorted, ({ labels }) => (Object.hasOwn(labels, label) ? labels[label] : undefined))];
}
