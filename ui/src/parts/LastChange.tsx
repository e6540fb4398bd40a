import { Link } from 'wouter';
import type { Change } from '../api/types';
import { changeUrl } from '../app/address';
import { authorOf, summaryOf } from '../changes/summary';
import { age, distinct } from '../lib/format';

export const latestOf = (changes: (Change | undefined)[]) =>
  changes.reduce((latest, change) => (change && (!latest || change.time > latest.time) ? change : latest), undefined);

interface Props {
  change: Change;
  /** What the reader has in mind. A change to something else, or in one of several clusters, says so. */
  about: { cluster?: string; kind: string; name: string };
}

/** What a change did, when and by whom, as a link to it. */
export function LastChange({ change, about }: Props) {
  const { cluster, kind, name, since, time, reconstructed } = change;
  return (
    <Link className="last-change" href={changeUrl(change)}>
      <span>
        {(kind !== about.kind || name !== about.name) && `${kind} ${name}: `}
        {summaryOf(change)}
      </span>{' '}
      <span className="muted">
        {distinct([since ?? time, time].map(age)).join(' to ')} ago{cluster !== about.cluster && ` in ${cluster}`} by{' '}
        {authorOf(change)}
        {reconstructed && ', reconstructed'}
      </span>
    </Link>
  );
}
