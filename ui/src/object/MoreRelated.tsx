import type { QueryStatus } from '../api/types';
import { useAddress } from '../app/address';
import { count } from '../lib/format';
import { Notice } from '../parts/Notice';
import { mostRelated, useRelatedLimit } from './related';

/** Says if the related objects stop at their limit, and offers to raise it. */
export function MoreRelated({ status }: { status?: QueryStatus }) {
  const [, change] = useAddress();
  const limit = useRelatedLimit();
  if (!status || status.complete || status.total < limit) return null;
  return (
    <Notice
      tone="warn"
      title={`Only the first ${count(limit)} related objects are shown.`}
      action={limit < mostRelated && <button onClick={() => change({ more: '1' })}>Show up to {count(mostRelated)}</button>}
    />
  );
}
