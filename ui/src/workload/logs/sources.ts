import type { Row } from '../../api/types';
import { byNumber } from '../../lib/format';
import { groupBy } from '../../lib/group';

/** The column "containers" of a pod's row. */
interface ContainerFacts {
  name: string;
  restarts: number;
  ready: boolean;
  running: boolean;
  ended: boolean;
  /** It has ended with exit code 0. */
  succeeded: boolean;
  hasPrevious: boolean;
}

/** One container whose log can be read. */
export interface Source extends ContainerFacts {
  /** Tells it from that of an earlier pod of the same name. */
  id: string;
  cluster: string;
  pod: string;
}

export const labelOf = ({ cluster, pod, name }: Source) => `${cluster} ${pod} ${name}`;

export const sourcesOf = (pods: Row[]): Source[] =>
  pods.flatMap(({ cluster, name: pod, uid, columns }) =>
    ((columns?.containers ?? []) as unknown as ContainerFacts[]).map((facts) => ({
      ...facts,
      id: [cluster, uid, facts.name].join('/'),
      cluster,
      pod,
    })),
  );

export const hasLog = ({ running, ended, hasPrevious }: Source, previous: boolean) =>
  hasPrevious || (!previous && (running || ended));

/**
 * Orders sources by their claim to one of the limited streams: those that are in trouble, then those that run, then those
 * that have succeeded. Within each, the clusters take turns, so that a large one does not crowd out the rest.
 */
export function byClaim(sources: Source[]): Source[] {
  const rank = ({ ready, succeeded }: Source) => (succeeded ? 2 : ready ? 1 : 0);
  const queues = groupBy(
    sources.toSorted((a, b) => byNumber(labelOf(a), labelOf(b))),
    (source) => `${rank(source)} ${source.cluster}`,
  );
  return [...queues.values()]
    .flatMap((queue) => queue.map((source, turn) => ({ source, turn })))
    .sort((a, b) => rank(a.source) - rank(b.source) || a.turn - b.turn)
    .map(({ source }) => source);
}
