import { Link } from 'wouter';
import { objectUrl } from '../../app/address';
import { localTime } from '../../lib/time';
import type { Workload } from '../answers';
import { millisecondsOf, type Line } from './lines';

/** How many colours tell the clusters apart. */
const hues = 6;

interface Props {
  line: Line;
  workload: Workload;
  hue: number;
  withContainer: boolean;
}

/** A line after its time, cluster and pod. A narrow window leaves out the time, and the part of a pod's name that all share. */
export function LabelledLine({ line, workload: { namespace, name }, hue, withContainer }: Props) {
  const { cluster, pod, name: container } = line.source;
  const time = millisecondsOf(line);
  const shared = pod.startsWith(`${name}-`) ? `${name}-` : '';
  return (
    <>
      <span className="muted roomy">{`${localTime(time).slice(5).replace('T', ' ')}.${String(time % 1000).padStart(3, '0')} `}</span>
      <Link
        className={`hue-${Math.max(0, hue) % hues}`}
        href={objectUrl('pods', { cluster, namespace, name: pod })}
        tabIndex={-1}
      >
        {cluster} <span className="roomy">{shared}</span>
        {pod.slice(shared.length)}
        {withContainer && ` ${container}`}
      </Link>{' '}
      {line.text}
    </>
  );
}
