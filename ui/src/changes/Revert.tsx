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

/** In how many of a line's clusters the user's rights are asked for. Of the others, the preview tells. */
const maxReviews = 10;

const verbs = { Created: 'delete', Updated: 'patch', Deleted: 'create' };

/** The line that is being reverted. It is kept apart from its row, which the next refresh may take away. */
const reverting = createStore<'line', { line: Line; change: Change }>();

/** Leaves out what the server is sure to refuse: a Secret, a change of status alone, and the start of a deletion. */
const mayBeUndone = ({ kind, type, fields }: Change) =>
  kind !== 'Secret' && (type !== 'Updated' || !!fields?.some(({ path }) => !/^(status|metadata\.deletion)/.test(path)));

/** Offers to undo a line, unless it cannot be or the user may not. */
export function Revert({ line, change, kind }: { line: Line; change: Change; kind: Kind }) {
  const { type, name, namespace = '' } = change;
  const clusters = moment || !mayBeUndone(change) ? [] : distinct(line.map(({ cluster }) => cluster));
  const reviews = useQueries({
    queries: clusters.slice(0, maxReviews).map((cluster) => accessReview({ cluster, kind, namespace, name }, verbs[type])),
  });
  if (clusters.length <= maxReviews && !reviews.some(({ data, error }) => data?.status.allowed || error)) return null;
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
