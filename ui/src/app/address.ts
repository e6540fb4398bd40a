import { navigate, useSearch } from 'wouter/use-browser-location';
import { now } from '../api/moment';
import { minute, urlTime } from '../lib/time';
import { ownNamespace } from '../session/namespace';

type Values = Record<string, string | undefined>;

export function withQuery(path: string, values: Values): string {
  const query = new URLSearchParams(Object.entries(values).filter((entry): entry is [string, string] => !!entry[1]));
  return query.size ? `${path}?${query}` : path;
}

export const fleetUrl = (values: Values) => withQuery('/', values);

export const browseUrl = (kind: string, values: Values = {}) => withQuery(`/browse/${kind}`, values);

export const searchUrl = (values: Values) => withQuery('/search', values);

/** The timeline with one change open. It reaches back to the change, however old that is. */
export function changeUrl({ id, time, namespace }: { id: string; time: string; namespace?: string }): string {
  const isOld = now() - Date.parse(time) > 50 * minute;
  const around = (offset: number) => (isOld ? urlTime(Date.parse(time.slice(0, 16) + 'Z') + offset) : undefined);
  return withQuery('/changes', { id, namespace, since: around(-30 * minute), until: around(30 * minute) });
}

/** Stands for the namespace in the URL of an object that has none. */
export const noNamespace = '-';

export function objectUrl(kind: string, of: { cluster: string; namespace?: string; name: string }, tab = ''): string {
  const path = [of.cluster, kind, of.namespace || noNamespace, of.name].map(encodeURIComponent).join('/');
  return `/object/${path}${tab && '/' + tab}`;
}

/** The page of the workloads of one kind, namespace and name in all clusters. */
export function workloadUrl(kind: string, of: { namespace?: string; name: string }, tab = ''): string {
  return `/workload/${[kind, of.namespace ?? noNamespace, of.name].map(encodeURIComponent).join('/')}${tab && '/' + tab}`;
}

/** A view's state, which lives in the URL's query. Each change is a step that Back undoes, unless it replaces one. */
export function useAddress(): [Values, (changes: Values, replace?: boolean) => void] {
  const values = Object.fromEntries(new URLSearchParams(useSearch()));
  const change = (changes: Values, replace = false) => {
    const url = withQuery(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
    if (url !== location.pathname + location.search) navigate(url, { replace });
  };
  return [values, change];
}

/** The one namespace that the view's answers cover, if they do not cover all. */
export const useNamespace = () => useAddress()[0].namespace || ownNamespace() || undefined;
