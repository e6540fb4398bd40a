import { queryOptions } from '@tanstack/react-query';
import { narrowly } from '../session/namespace';
import { groupPath, request } from './http';
import { moment } from './moment';
import { scope } from './session';
import type { QuerySpec, QueryStatus } from './types';

export const runQuery = (spec: QuerySpec, signal?: AbortSignal) => narrowly(spec, (narrowed) => ask(narrowed, signal));

async function ask(spec: QuerySpec, signal?: AbortSignal): Promise<QueryStatus> {
  const at = spec.changes ? undefined : moment; // a question about changes has times of its own
  const body = { apiVersion: 'search.fleetlens.io/v1alpha1', kind: 'Query', spec: { scope, at, ...spec } };
  // A server that is older than these fields would otherwise drop them, and answer about the present.
  const path = `${groupPath}/queries${body.spec.at || spec.changes ? '?fieldValidation=Strict' : ''}`;
  return (await request<{ status: QueryStatus }>(path, { method: 'POST', body, signal })).status;
}

/** A Query as a cached question. Those of one topic are refreshed together: see useLive. */
export const fleetQuery = (topic: string, spec: QuerySpec) =>
  queryOptions({ queryKey: [topic, spec], queryFn: ({ signal }) => runQuery(spec, signal) });

/** The part of a spec that narrows it to a cluster and a namespace. Empty text means all. */
export const within = (cluster = '', namespace = ''): QuerySpec => ({
  clusters: cluster ? { clusterNames: [cluster] } : undefined,
  namespaces: namespace ? [namespace] : undefined,
});

export const byName = (name: string) => `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
