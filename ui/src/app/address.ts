import { navigate, useSearch } from 'wouter/use-browser-location';

type Values = Record<string, string | undefined>;

function withQuery(path: string, values: Values): string {
  const query = new URLSearchParams(Object.entries(values).filter((entry): entry is [string, string] => !!entry[1]));
  return query.size ? `${path}?${query}` : path;
}

export const browseUrl = (kind: string, values: Values = {}) => withQuery(`/browse/${kind}`, values);

export const searchUrl = (values: Values) => withQuery('/search', values);

/** Stands for the namespace in the URL of an object that has none. */
export const noNamespace = '-';

export function objectUrl(kind: string, of: { cluster: string; namespace?: string; name: string }, tab = ''): string {
  const path = [of.cluster, kind, of.namespace || noNamespace, of.name].map(encodeURIComponent).join('/');
  return `/object/${path}${tab && '/' + tab}`;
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
