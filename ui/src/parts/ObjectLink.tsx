import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { kindOf, useKinds } from '../api/kinds';
import { objectUrl } from '../app/address';

interface Props {
  to: { cluster: string; apiVersion: string; kind: string; namespace?: string; name: string };
  children?: ReactNode;
}

/** An object's name, as a link if the fleet serves its kind. */
export function ObjectLink({ to, children = to.name }: Props) {
  const kind = kindOf(useKinds().data, to);
  if (!kind) return <span className="name">{children}</span>;
  return (
    <Link className="name" href={objectUrl(kind.id, { ...to, namespace: kind.namespaced ? to.namespace : '' })}>
      {children}
    </Link>
  );
}
