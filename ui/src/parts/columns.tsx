import type { ReactNode } from 'react';
import { isEvent } from '../api/kinds';
import type { Json, QueryKind, Row } from '../api/types';
import { age, stateOf, text, toneOf } from '../lib/format';
import { ObjectLink } from './ObjectLink';
import { Status } from './Status';

export interface Column {
  title: string;
  /** What a query's sort calls it. */
  key: string;
  value: (row: Row) => Json | undefined;
  render?: (row: Row) => ReactNode;
  /** What is shown grows as the key falls, as an age does with a time. */
  reversed?: boolean;
  /** The width in pixels down to which it gives way to the others. */
  least?: number;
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
export const created: Column = {
  title: 'Age',
  key: 'created',
  value: (row) => row.created,
  render: (row) => age(row.created),
  reversed: true,
};

export function cell(title: string): Column {
  const value = (row: Row) => row.cells?.[title];
  const render = (row: Row) => {
    const shown = text(value(row));
    if (shown === '<none>') return <span className="muted">–</span>;
    if (title === 'Node' && row.kind === 'Pod')
      return <ObjectLink to={{ cluster: row.cluster, apiVersion: 'v1', kind: 'Node', name: shown }} />;
    const isState = /^(Status|Phase|State)$/.test(title) || (title === 'Type' && row.kind === 'Event');
    const state = isState && stateOf(shown, row.cells);
    return state ? <Status tone={toneOf(state)}>{state}</Status> : shown;
  };
  return { title, key: title, value, render };
}

/** An event's name says nothing, so its reason leads to it. */
const eventColumns: Column[] = [
  cell('Last Seen'),
  cell('Type'),
  { ...cell('Reason'), least: 140, render: (row) => <ObjectLink to={row}>{text(row.cells?.Reason) || row.name}</ObjectLink> },
  { ...cell('Message'), least: 320 },
  { ...cell('Object'), least: 160 },
  cluster,
  namespace,
];

/** For one kind, the members' own columns. For several, what all kinds have. */
export function columnsFor(kinds: QueryKind[] = [], wide = false): Column[] {
  const [only] = kinds;
  if (!only || kinds.length > 1) return [name, kind, cluster, namespace, cell('Status'), created];
  if (isEvent(only) && !wide) return eventColumns;
  const cells = (only.cells ?? []).filter(({ name, priority }) => !/^(Name|CLUSTER)$/.test(name) && (wide || !priority));
  return [name, cluster, ...(only.namespaced ? [namespace] : []), ...cells.map(({ name }) => cell(name))];
}

export const show = (column: Column, row: Row) => column.render?.(row) ?? text(column.value(row));
