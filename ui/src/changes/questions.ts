import { keepPreviousData } from '@tanstack/react-query';
import { every, useAsk } from '../api/client';
import { moment, now, setClock } from '../api/moment';
import { runQuery } from '../api/query';
import type { QuerySpec } from '../api/types';
import { microTime } from '../lib/time';
import { readPeriod, roundWidth } from './period';

/** How many changes a list starts with, and the most that it takes on request. */
export const [firstChanges, mostChanges] = [500, 5000];

/** The most bars of the histogram. */
const bars = 90;

/** The API looks back an hour unless it is given a time. */
export const longAgo = microTime(1000);

// No one watch tells of a change to any kind, so these questions are polled. For a time that is over, only rights change.
export const paceUntil = (until?: string) =>
  moment || (until && Date.parse(until) < now()) ? every(30_000, 10) : every(2000, 5);

/** The changes of the URL's period, with their histogram. The period is worked out for each question, since it may end now. */
export function useTimeline(spec: QuerySpec, times: { since?: string; until?: string }) {
  return useAsk({
    queryKey: ['changes', spec, times],
    refetchInterval: paceUntil(times.until),
    placeholderData: keepPreviousData,
    queryFn: async ({ signal }) => {
      const period = readPeriod(times, now());
      if (period instanceof Error) throw period;
      const width = roundWidth(period.until - period.since, bars);
      // The server's clock says what now is, so that a browser whose clock is slow misses nothing.
      const until = period.endsNow ? moment : microTime(period.until);
      const changes = { ...spec.changes, since: microTime(period.since), until, countBy: `${width}ms` };
      const status = await runQuery({ ...spec, changes }, signal);
      if (!until) setClock(status.history!.histogram!.countedUntil);
      return { period, width, status };
    },
  });
}
