import type { ReactNode } from 'react';
import type { Json, QueryKind, Row } from '../api/types';
import { age, text, toneOf } from '../lib/format';
import { ObjectLink } from './ObjectLink';
import { Status } from './Status';

export interface Column {
  title: string;
  /** What a query's sort calls it. */
  key: string;
  value: (row: Row) => Json | undefined;
  render?: (row: Row) => ReactNode;
}

export const name: Column = { title: 'Name', key: 'name', value: (row) => row.name, render: (row) => <ObjectLink to={row} /> };
export const cluster: Column = {
  title: 'Cluster',
  key: 'cluster',
  value: (row) => row.cluster,
  render: (row) => <span className="chip">{row.cluster}</span>,
};
export const namespace: Column = { title: 'Namespace', key: 'namespace', value: (row) => row.namespace };
export const kind: Column = { title: 'Kind', key: 'kind', value: (row) => row.kind };
export const created: Column = { title: 'Age', key: 'created', value: (row) => row.created, render: (row) => age(row.created) };

export function cell(title: string): Column {
  const value = (row: Row) => row.cells?.[title];
  const render = (row: Row) => {
    const shown = text(value(row));
    if (shown === '<none>') return <span className="muted">–</span>;
    const isState = /^(Status|Phase|State)$/.test(title) || (title === 'Type' && row.kind === 'Event');
    return isState && shown ? <Status tone={toneOf(shown)}>{shown}</Status> : shown;
  };
  return { title, key: title, value, render };
}

/** For one kind, the members' own columns. For several, what all kinds have. */
export function columnsFor(kinds: QueryKind[] = [], wide = false): Column[] {
  const [only] = kinds;
  if (!only || kinds.length > 1) return [name, kind, cluster, namespace, cell('Status'), created];
  const cells = (only.cells ?? []).filter(({ name, priority }) => !/^(Name|CLUSTER)$/.test(name) && (wide || !priority));
  return [name, cluster, ...(only.namespaced ? [namespace] : []), ...cells.map(({ name }) => cell(name))];
}

export const show = (column: Column, row: Row) => column.render?.(row) ?? text(column.value(row));
