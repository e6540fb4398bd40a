import { useQueries } from '@tanstack/react-query';
import { Undo2 } from 'lucide-react';
import { accessReview } from '../api/object';
import type { Kind } from '../api/kinds';
import { moment } from '../api/moment';
import { distinct } from '../lib/format';
import { createStore } from '../lib/store';
import { isIntended, type Line } from './lines';
import { RevertDialog } from './RevertDialog';

/** In how many of a line's clusters the user's rights are asked for. Of the others, the preview tells. */
const maxReviews = 10;

const verbs = { Created: 'delete', Updated: 'patch', Deleted: 'create' };

/** The line that is being reverted. It is kept apart from its row, which the next refresh may take away. */
const reverting = createStore<'line', Line>();

/** Offers to undo a line, unless it cannot be or the user may not. */
export function Revert({ line, kind }: { line: Line; kind: Kind }) {
  const [{ type, name, namespace = '' }] = line;
  const clusters = moment || !isIntended(line[0]) ? [] : distinct(line.map(({ cluster }) => cluster));
  const reviews = useQueries({
    queries: clusters.slice(0, maxReviews).map((cluster) => accessReview({ cluster, kind, namespace, name }, verbs[type])),
  });
  if (clusters.length <= maxReviews && !reviews.some(({ data, error }) => data?.status.allowed || error)) return null;
  return (
    <button onClick={() => reverting.set('line', line)}>
      <Undo2 /> Revert
    </button>
  );
}

/** The dialog of whichever Revert was pressed. */
export function Reverting() {
  const line = reverting.use((all) => all.get('line'));
  return line && <RevertDialog line={line} onClose={() => reverting.set('line', undefined)} />;
}
