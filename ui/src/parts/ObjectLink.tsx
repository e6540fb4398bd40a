import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { kindOf, useKinds } from '../api/kinds';
import { objectUrl, workloadUrl } from '../app/address';
import { isWorkload } from '../lib/workloads';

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

/** Like ObjectLink, but a workload's name leads to its page across clusters. */
export function WorkloadLink({ to, children = to.name }: Props) {
  const kind = kindOf(useKinds().data, to);
  if (!kind || !isWorkload(kind)) return <ObjectLink to={to}>{children}</ObjectLink>;
  return (
    <Link className="name" href={workloadUrl(kind.id, to)}>
      {children}
    </Link>
  );
}
