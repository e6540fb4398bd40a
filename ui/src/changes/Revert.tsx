import { useQueries } from '@tanstack/react-query';
import { Undo2 } from 'lucide-react';
import { accessReview } from '../api/object';
import type { Kind } from '../api/kinds';
import { moment } from '../api/moment';
import type { Change } from '../api/types';
import { distinct } from '../lib/format';
import { createStore } from '../lib/store';
import type { Line } from './lines';
import { RevertDialog } from './RevertDialog';
import { whyNotUndone } from './undo';

/** In how many of a line's clusters the user's rights are asked for. Of the others, the preview tells. */
const maxReviews = 10;

const verbs = { Created: 'delete', Updated: 'patch', Deleted: 'create' };

/** The line that is being reverted. It is kept apart from its row, which the next refresh may take away. */
const reverting = createStore<'line', { line: Line; change: Change }>();

/** Offers to undo a line, or says why it cannot be or that the user may not. */
export function Revert({ line, change, kind }: { line: Line; change: Change; kind: Kind }) {
  const { type, name, namespace = '' } = change;
  const obstacle = moment ? 'Revert needs the present' : whyNotUndone(change);
  const clusters = obstacle ? [] : distinct(line.map(({ cluster }) => cluster));
  const reviews = useQueries({
    queries: clusters.slice(0, maxReviews).map((cluster) => accessReview({ cluster, kind, namespace, name }, verbs[type])),
  });
  if (obstacle) return <span className="muted">{obstacle}</span>;
  if (clusters.length <= maxReviews && !reviews.some(({ data, error }) => data?.status.allowed || error)) {
    return reviews.every(({ data }) => data) && <span className="muted">You may not revert this here</span>;
  }
  return (
    <button onClick={() => reverting.set('line', { line, change })}>
      <Undo2 /> Revert
    </button>
  );
}

/** The dialog of whichever Revert was pressed. */
export function Reverting() {
  const chosen = reverting.use((all) => all.get('line'));
  return chosen && <RevertDialog {...chosen} onClose={() => reverting.set('line', undefined)} />;
}
