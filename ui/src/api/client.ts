import { QueryClient } from '@tanstack/react-query';
import { isPassing } from './http';

/** Polls at an interval, and sooner after a failure that may pass. */
export const every = (milliseconds: number) => (query: { state: { error: Error | null } }) =>
  isPassing(query.state.error) ? 2000 : milliseconds;

export const client = new QueryClient({
  defaultOptions: {
    // Watches bring changes at once. The poll is for ages, and for what cannot be watched. Loopback is there even
    // when the browser believes that it is offline.
    queries: { retry: false, refetchInterval: every(15_000), staleTime: 1000, gcTime: 60_000, networkMode: 'always' },
    mutations: { networkMode: 'always' },
  },
});
