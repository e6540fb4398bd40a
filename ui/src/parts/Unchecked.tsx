import type { QueryStatus } from '../api/types';
import { Folded, Notice } from './Notice';
import { Names } from './Some';

/** Says where a judgement did not look, and why. */
export function Unchecked({ title, of = [] }: { title: string; of: QueryStatus['unchecked'] }) {
  if (of.length === 0) return null;
  return (
    <Notice tone="idle" title={title}>
      <Folded
        of={of.map(({ clusters, what = ['everything'], why }) => (
          <>
            In <Names of={clusters} />, <Names of={what} few={20} />: {why}
          </>
        ))}
      />
    </Notice>
  );
}
