import { QueryClient, useQuery, type UseQueryOptions } from '@tanstack/react-query';
import { isPassing } from './http';

interface Asked {
  state: { error: Error | null; dataUpdatedAt: number; errorUpdatedAt: number };
}

const starts = new WeakMap<Asked, number>();
const failures = new WeakMap<Asked, Error>();

/** When a question was last sent. */
export const askedAt = (query: Asked) => starts.get(query) ?? 0;

/** How long its answer or failure took, or 0 while it is on its way. */
const took = (query: Asked) =>
  starts.has(query) ? Math.max(0, Math.max(query.state.dataUpdatedAt, query.state.errorUpdatedAt) - askedAt(query)) : 0;

/**
 * Polls at an interval, or rests for a multiple of the time that the answer took if that is longer. It tries sooner
 * after a failure that may pass, but does not hammer a server that is timing out.
 */
export const every =
  (milliseconds: number, rest = 3) =>
  (query: Asked) =>
    isPassing(query.state.error) ? Math.max(2000, Math.min(took(query), 30_000)) : Math.max(milliseconds, rest * took(query));

export const client = new QueryClient({
  defaultOptions: {
    // Watches bring changes at once. The poll is for ages, and for what cannot be watched. Loopback is there even
    // when the browser believes that it is offline.
    queries: { retry: false, refetchInterval: every(15_000), staleTime: 1000, gcTime: 60_000, networkMode: 'always' },
    mutations: { networkMode: 'always' },
  },
});

client.getQueryCache().subscribe((event) => {
  if (event.type !== 'updated') return;
  if (event.action.type === 'fetch') starts.set(event.query, Date.now());
  if (event.action.type === 'error') failures.set(event.query, event.action.error);
});

/** Like useQuery, but a question that has never had an answer keeps its error while it is asked again, so nothing blinks. */
export function useAsk<T>(options: UseQueryOptions<T, Error, T, any>) {
  const { data, error, isPending, isPlaceholderData, dataUpdatedAt } = useQuery(options);
  const query = client.getQueryCache().find({ queryKey: options.queryKey });
  const earlier = query?.state.status === 'pending' && failures.get(query);
  return earlier
    ? { data: undefined, error: earlier, isPending: false, isPlaceholderData, dataUpdatedAt }
    : { data, error, isPending, isPlaceholderData, dataUpdatedAt };
}
