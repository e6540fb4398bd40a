import { Fragment } from 'react';
import { Link } from 'wouter';
import { kindOf, useKinds } from '../api/kinds';
import type { QueryKind } from '../api/types';
import { searchUrl, useAddress } from '../app/address';
import { Notice } from '../parts/Notice';
import { workloads } from './workloads';

/** Leads to the workloads that a search of all kinds has left out, as it does those in OpenSearch. */
export function Unsearched({ searched = [] }: { searched?: QueryKind[] }) {
  const [values] = useAddress();
  const known = useKinds().data;
  const ids = searched.map((kind) => kindOf(known, kind)?.id);
  const others = workloads.filter((id) => !ids.includes(id)).flatMap((id) => known?.get(id) ?? []);
  if (others.length === 0) return null;
  return (
    <Notice tone="idle" title="Not searched, unless asked for by kind:">
      {others.map(({ id, title }, i) => (
        <Fragment key={id}>
          {i > 0 && ', '}
          <Link href={searchUrl({ ...values, kind: id })}>{title}</Link>
        </Fragment>
      ))}
    </Notice>
  );
}
