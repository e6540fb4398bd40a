import type { ReactNode } from 'react';
import { useKinds, type Kind } from '../api/kinds';
import { Empty, Pending } from './States';

export function WithKind({ id, children }: { id: string; children: (kind: Kind) => ReactNode }) {
  const { data: kinds, error } = useKinds();
  if (!kinds) return <Pending error={error} />;
  const kind = kinds.get(id);
  return kind ? (
    children(kind)
  ) : (
    <Empty title={`The fleet does not serve ${id}`}>No member has this kind, or no ResourceRegistry selects it.</Empty>
  );
}
