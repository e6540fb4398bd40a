import type { ReactNode } from 'react';
import { useKinds, type Kind } from '../api/kinds';
import { useDrafted } from '../object/edit/drafts';
import { Empty, Pending } from './States';

export function WithKind({ id, children }: { id: string; children: (kind: Kind) => ReactNode }) {
  const { data: kinds, error } = useKinds();
  // An unsaved edit outlasts the deletion of its CRD too.
  const drafted = useDrafted().find(({ kind }) => kind.id === id)?.kind;
  if (!kinds) return <Pending error={error} />;
  const kind = kinds.get(id) ?? drafted;
  return kind ? (
    children(kind)
  ) : (
    <Empty title={`The fleet does not serve ${id}`}>No member has this kind, or no ResourceRegistry selects it.</Empty>
  );
}
