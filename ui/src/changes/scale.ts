import type { History } from '../api/types';
import { count, plural } from '../lib/format';
import { day, localTime, minute } from '../lib/time';
import { roundWidth } from './period';

export const sorts = ['changes', 'failures', 'recoveries'] as const;

/** A count for each interval, of each sort. */
export type Counts = Record<(typeof sorts)[number], number[]>;

export const sum = (numbers: number[]) => numbers.reduce((total, n) => total + n, 0);

/** The counts of some intervals, in words. */
export function inWords(counts: Counts, first = 0, last = Infinity): string {
  const [changes, failures, recoveries] = sorts.map((sort) => sum(counts[sort].slice(first, last + 1))) as [
    number,
    number,
    number,
  ];
  return `${plural(changes, 'change')}, ${plural(failures, 'failure')}, ${count(recoveries)} recovered`;
}

/** A time that was not recorded in full, or not counted. */
export interface Gap {
  since: number;
  until: number;
  /** Undefined stands for all. */
  clusters?: string[];
  why: string;
}

/** The time axis that the histogram and the lanes share. It has only the time that was asked for. */
export function scaleOf({ histogram, gaps = [], ...history }: History, width: number) {
  const [start, since, countedSince, until] = [
    histogram!.start,
    history.since,
    histogram!.countedSince,
    histogram!.countedUntil,
  ].map(Date.parse) as [number, number, number, number];
  const intervals = Math.max(1, Math.ceil((until - start) / width));
  const percent = (time: number) => Math.min(100, Math.max(0, (100 * (time - since)) / Math.max(1, until - since)));
  const edge = (interval: number) => Math.min(until, Math.max(since, start + interval * width));
  return {
    since,
    until,
    intervals,
    percent,
    /** When an interval begins. */
    edge,
    intervalAt: (fraction: number) => Math.floor((since + fraction * (until - since) - start) / width),
    between: (from: number, to: number) => ({ left: `${percent(from)}%`, width: `${percent(to) - percent(from)}%` }),
    /** Adds up some clusters' counts. The last interval has its own end too, which to the server begins another. */
    summed: (some: Counts[]) =>
      Object.fromEntries(
        sorts.map((sort) => [
          sort,
          Array.from({ length: intervals }, (_, i) =>
            sum(some.flatMap((counts) => counts[sort].slice(i, i + 1 < intervals ? i + 1 : undefined))),
          ),
        ]),
      ) as Counts,
    gaps: [
      ...(countedSince > since ? [{ since, until: countedSince, why: 'There are too many changes to count this far back' }] : []),
      ...gaps.map(({ clusters, what, why, ...gap }) => ({
        since: Date.parse(gap.since),
        until: gap.until ? Date.parse(gap.until) : until,
        clusters,
        why: what ? `${what.join(', ')}: ${why}` : why,
      })),
    ] as Gap[],
  };
}

export type Scale = ReturnType<typeof scaleOf>;

/** Round times by the local clock, with their labels. Those at the very edges would be cut off. */
export function ticksOf({ since, until }: Scale): [number, string][] {
  const step = roundWidth(until - since, 5);
  const offsetAt = (time: number) => new Date(time).getTimezoneOffset() * minute;
  const ticks: [number, string][] = [];
  for (let local = Math.ceil((since - offsetAt(since)) / step) * step; local + offsetAt(since) < until; local += step) {
    const time = local + offsetAt(local + offsetAt(since)); // the clocks may have changed since the start
    const text = localTime(time);
    const label = step >= day || text.endsWith('T00:00:00') ? text.slice(5, 10) : text.slice(11, step < minute ? 19 : 16);
    if (Math.min(time - since, until - time) > (until - since) / 25 && time !== ticks.at(-1)?.[0]) ticks.push([time, label]);
  }
  return ticks;
}
