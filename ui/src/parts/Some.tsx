import { useState, type ReactNode } from 'react';
import { count } from '../lib/format';

/** The first few of some items, and a button for the rest. A fleet may have hundreds of clusters to name. */
export function Some({ of, few = 6 }: { of: ReactNode[]; few?: number }) {
  const [unfolded, setUnfolded] = useState(false);
  if (of.length <= few + 1) return of;
  return (
    <>
      {unfolded ? of : of.slice(0, few)}{' '}
      <button className="inline" aria-expanded={unfolded} onClick={() => setUnfolded(!unfolded)}>
        {unfolded ? 'fewer' : `and ${count(of.length - few)} more`}
      </button>
    </>
  );
}

/** Names within a sentence. */
export const Names = ({ of, few }: { of: string[]; few?: number }) => (
  <Some few={few} of={of.map((name, i) => (i ? `, ${name}` : name))} />
);
