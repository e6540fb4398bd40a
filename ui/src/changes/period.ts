import { day, hour, minute, readTime, urlTime } from '../lib/time';

/** The time that the timeline shows, in milliseconds. One that ends now moves with the clock. */
export interface Period {
  since: number;
  until: number;
  endsNow: boolean;
}

const units: Record<string, number> = { s: 1000, m: minute, h: hour, d: day };

/** The longest period, which keeps every time within what a date can hold. */
const longest = 1000 * day;

/**
 * Reads a period from the URL. since is a time, or a length such as 15m that is counted back from until. An error says what
 * is wrong with it.
 */
export function readPeriod({ since = '1h', until }: { since?: string; until?: string }, now: number): Period | Error {
  const end = until ? Math.min(now, Date.parse(readTime(until) ?? '')) : now;
  const [, number, unit] = /^(\d+)([smhd])$/.exec(since) ?? [];
  const start = unit ? end - Number(number) * units[unit]! : Date.parse(readTime(since) ?? '');
  if (Number.isNaN(end)) return new Error('In the URL, until must be a time such as 2026-01-02T15:04:05Z.');
  if (Number.isNaN(start))
    return new Error('In the URL, since must be a length such as 6h, or a time such as 2026-01-02T15:04:05Z.');
  if (start >= end) return new Error('The period in the URL begins after it ends, or in the future.');
  if (end - start > longest) return new Error('The period in the URL is longer than 1,000 days.');
  return { since: start, until: end, endsNow: end === now };
}

/** The URL's parameters for a period. One that reaches the present goes on following it. */
export const periodValues = (since: number, until: number, now: number) => ({
  since: urlTime(Math.floor(since / 1000) * 1000),
  until: until >= now ? '' : urlTime(Math.ceil(until / 1000) * 1000),
});

/** Three times as long, around the same middle. */
export function zoomedOut({ since, until }: Period, now: number) {
  const length = Math.min(3 * (until - since), longest - day);
  const end = Math.min(now, (since + until + length) / 2);
  return periodValues(end - length, end, now);
}

const widths = [
  ...[1, 2, 5, 10, 15, 30].map((n) => n * 1000),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * minute),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
  ...[1, 2, 7, 30, 180].map((n) => n * day),
];

/** The shortest round length that cuts a time into at most so many parts. */
export const roundWidth = (length: number, parts: number) => widths.find((width) => length / width <= parts) ?? widths.at(-1)!;
