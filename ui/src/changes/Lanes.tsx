import { useState, type KeyboardEvent, type PointerEvent } from 'react';
import type { History, Problem, QueryStatus } from '../api/types';
import { useAddress } from '../app/address';
import { count, plural } from '../lib/format';
import { clock, day, localTime, minute } from '../lib/time';
import { roundWidth } from './period';

/** How many lanes show before the rest are asked for. */
const firstLanes = 8;

const sorts = ['changes', 'failures', 'recoveries'] as const;
type Counts = Record<(typeof sorts)[number], number[]>;

const sum = (numbers: number[]) => numbers.reduce((total, n) => total + n, 0);

/** The counts of one interval, or of all, in words. */
function inWords(counts: Counts, pick: (numbers: number[]) => number): string {
  const [changes, failures, recoveries] = sorts.map((sort) => pick(counts[sort])) as [number, number, number];
  return `${plural(changes, 'change')}, ${plural(failures, 'failure')}, ${count(recoveries)} recovered`;
}

interface Props {
  status: QueryStatus;
  history: History;
  /** The length of an interval. */
  width: number;
  problems: Problem[];
  onZoom: (since: number, until: number) => void;
}

/** A histogram of the fleet's changes, and below it on the same axis a lane for each cluster. */
export function Lanes({ status, history, width, problems, onZoom }: Props) {
  const [{ lanes: allLanes }, change] = useAddress();
  const { start: startText = history.since, countedSince = history.since, clusters = [] } = history.histogram ?? {};
  const start = Date.parse(startText);
  const intervals = Math.floor((Date.parse(history.until) - start) / width) + 1;
  const timeAt = (interval: number) => start + interval * width;
  const percent = (time: number) => Math.min(100, Math.max(0, (100 * (time - start)) / (intervals * width)));
  const between = (from: number, to = Infinity) => ({ left: `${percent(from)}%`, width: `${percent(to) - percent(from)}%` });

  const summed = (some: Counts[]) =>
    Object.fromEntries(
      sorts.map((sort) => [sort, Array.from({ length: intervals }, (_, i) => sum(some.map((counts) => counts[sort][i] ?? 0)))]),
    ) as Counts;
  const fleet = summed(clusters);
  const totals = fleet.changes.map((_, i) => sum(sorts.map((sort) => fleet[sort][i]!)));
  const tallest = Math.max(1, ...totals);

  const lanes = (status.members ?? []).map(({ name, state }) => ({
    name,
    isUnseen: state === 'LeftOut' || state === 'Forbidden',
    counts: summed(clusters.filter(({ cluster }) => cluster === name)),
    open: problems.filter(({ cluster, since }) => cluster === name && Date.parse(since) <= Date.parse(history.until)),
  }));
  // Of many clusters, those with trouble and then the busiest are the ones to see first.
  const weight = ({ open, counts }: (typeof lanes)[number]) => [open.length, sum(counts.failures), sum(counts.changes)];
  const busiest = lanes
    .toSorted(
      (a, b) =>
        weight(b)
          .map((n, i) => n - weight(a)[i]!)
          .find(Boolean) ?? 0,
    )
    .slice(0, firstLanes);

  const selection = useSelection(intervals, (first, last) => onZoom(timeAt(first), timeAt(last + 1)));
  const [first, last] = selection.range ?? [];
  const picked =
    selection.range &&
    `${clock(timeAt(first!))} to ${clock(timeAt(last! + 1))}: ${inWords(fleet, (numbers) => sum(numbers.slice(first, last! + 1)))}`;
  const isCut = countedSince !== history.since;

  return (
    <section className="card lanes" aria-label="Timeline">
      <div className="lane">
        <span className="muted">{count(sum(totals))} in all</span>
        <div
          className="strip histogram"
          role="slider"
          tabIndex={0}
          aria-label="Time to zoom to: pick with the arrow keys and Shift, then press Enter"
          aria-valuemin={0}
          aria-valuemax={intervals - 1}
          aria-valuenow={first ?? 0}
          aria-valuetext={picked ?? inWords(fleet, sum)}
          {...selection.handlers}
        >
          {isCut && <i className="gap" style={between(0, Date.parse(countedSince))} />}
          {totals.map(
            (total, i) =>
              total > 0 && (
                <span
                  key={i}
                  style={{ ...between(timeAt(i), timeAt(i + 1)), height: `${Math.max(8, (100 * total) / tallest)}%` }}
                >
                  {sorts.map(
                    (sort) => fleet[sort][i]! > 0 && <i key={sort} className={sort} style={{ flexGrow: fleet[sort][i] }} />,
                  )}
                </span>
              ),
          )}
          {selection.range && <i className="picked" style={between(timeAt(first!), timeAt(last! + 1))} />}
        </div>
      </div>
      <div className="lane" aria-hidden>
        <span />
        <div className="strip axis">
          {ticksOf(start, timeAt(intervals)).map(([time, label]) => (
            <span key={time} style={{ left: `${percent(time)}%` }}>
              {label}
            </span>
          ))}
        </div>
      </div>
      {(allLanes ? lanes : lanes.filter((lane) => busiest.includes(lane))).map(({ name, isUnseen, counts, open }) => (
        <div key={name} className="lane">
          <button className="quiet" title={`Only ${name}`} onClick={() => change({ cluster: name })}>
            <span className="clip">{name}</span>
          </button>
          <div
            className="strip"
            role="img"
            aria-label={`${name}: ${inWords(counts, sum)}, ${plural(open.length, 'open problem')}${isUnseen ? '; not all can be seen' : ''}`}
          >
            {isUnseen && <i className="gap" style={between(0)} title="Not all of its changes can be seen" />}
            {isCut && <i className="gap" style={between(0, Date.parse(countedSince))} title="Not counted" />}
            {history.gaps?.map(
              ({ clusters, since, until, why }, i) =>
                clusters.includes(name) && (
                  <i
                    key={i}
                    className="gap"
                    style={between(Date.parse(since), until ? Date.parse(until) : undefined)}
                    title={why}
                  />
                ),
            )}
            {(['warning', 'critical'] as const).map((severity) => {
              const some = open.filter((problem) => problem.severity === severity);
              const began = Math.min(...some.map(({ since }) => Date.parse(since)));
              return some.length > 0 && <i key={severity} className={`open ${severity}`} style={between(began)} />;
            })}
            {totals.map(
              (_, i) =>
                sorts.some((sort) => counts[sort][i]) && (
                  <span
                    key={i}
                    style={between(timeAt(i), timeAt(i + 1))}
                    title={`${clock(timeAt(i))}: ${inWords(counts, (numbers) => numbers[i]!)}`}
                    onClick={() => onZoom(timeAt(i), timeAt(i + 1))}
                  >
                    {sorts.map((sort) => counts[sort][i]! > 0 && <i key={sort} className={sort} />)}
                  </span>
                ),
            )}
          </div>
        </div>
      ))}
      <div className="legend muted">
        {lanes.length > firstLanes && (
          <button onClick={() => change({ lanes: allLanes ? '' : 'all' })}>
            {allLanes ? `Only the ${firstLanes} busiest clusters` : `All ${count(lanes.length)} clusters`}
          </button>
        )}
        {Object.entries({
          changes: 'Change',
          failures: 'Failure',
          recoveries: 'Recovery',
          'open critical': 'Open problem',
          gap: 'Not recorded',
        }).map(([look, label]) => (
          <span key={look}>
            <i className={look} /> {label}
          </span>
        ))}
        <span className="hint">
          {picked ??
            (isCut ? `Only the changes since ${clock(countedSince)} are counted. Drag to zoom.` : 'Drag over the bars to zoom.')}
        </span>
      </div>
    </section>
  );
}

/** Round times by the local clock, with their labels. Those at the very edges would be cut off. */
function ticksOf(start: number, end: number): [number, string][] {
  const step = roundWidth(end - start, 5);
  const offset = new Date(start).getTimezoneOffset() * minute;
  const ticks: [number, string][] = [];
  for (let time = Math.ceil((start - offset) / step) * step + offset; time < end; time += step) {
    const text = localTime(time);
    const label = step >= day || text.endsWith('T00:00:00') ? text.slice(5, 10) : text.slice(11, step < minute ? 19 : 16);
    if (Math.min(time - start, end - time) > (end - start) / 25) ticks.push([time, label]);
  }
  return ticks;
}

/** Lets the user pick some of a row of intervals, by pointer or by keys. */
function useSelection(intervals: number, onPick: (first: number, last: number) => void) {
  const [ends, setEnds] = useState<[anchor: number, head: number]>();
  const inside = (interval: number) => Math.min(intervals - 1, Math.max(0, interval));
  const range = ends && ([inside(Math.min(...ends)), inside(Math.max(...ends))] as const);
  const under = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    return inside(Math.floor(((clientX - left) / width) * intervals));
  };
  const pick = () => {
    if (range) onPick(...range);
    setEnds(undefined);
  };
  const isDragged = ({ currentTarget, pointerId }: PointerEvent) => currentTarget.hasPointerCapture(pointerId);
  const handlers = {
    onPointerDown: (event: PointerEvent) => {
      if (event.button === 0) event.currentTarget.setPointerCapture(event.pointerId);
      setEnds([under(event), under(event)]);
    },
    onPointerMove: (event: PointerEvent) => setEnds([ends && isDragged(event) ? ends[0] : under(event), under(event)]),
    onPointerUp: (event: PointerEvent) => isDragged(event) && pick(),
    onPointerLeave: () => setEnds(undefined),
    onBlur: () => setEnds(undefined),
    onKeyDown: (event: KeyboardEvent) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const head = ends ? inside(ends[1] + (step ?? 0)) : intervals - 1;
      if (step) setEnds([ends && event.shiftKey ? ends[0] : head, head]);
      else if (event.key === 'Enter') pick();
    },
  };
  return { range, handlers };
}
