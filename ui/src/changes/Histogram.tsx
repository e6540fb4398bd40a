import { useState, type KeyboardEvent, type PointerEvent } from 'react';
import { count } from '../lib/format';
import { clock } from '../lib/time';
import { inWords, sorts, sum, ticksOf, type Counts, type Scale } from './scale';

interface Props {
  scale: Scale;
  counts: Counts;
  /** Whether some clusters cannot be seen in full. */
  isPartial: boolean;
  onZoom: (first: number, last: number) => void;
}

/** The fleet's changes by time, with the time axis. Picking some of its bars zooms to them. */
export function Histogram({ scale, counts, isPartial, onZoom }: Props) {
  const { intervals, edge, between, percent, gaps } = scale;
  const totals = counts.changes.map((_, i) => sum(sorts.map((sort) => counts[sort][i]!)));
  const tallest = Math.max(1, ...totals);
  const { range, handlers } = useSelection(scale, onZoom);
  const [first, last] = range ?? [0, intervals - 1];
  const [from, to] = [edge(first), edge(last + 1)];
  const isWhole = !isPartial && !gaps.some(({ since, until }) => since < to && until > from);
  const words = `${clock(from)} to ${clock(to)}: ${inWords(counts, first, last)}${isWhole ? '' : ', as far as is known'}`;
  return (
    <>
      <p className="readout muted" aria-hidden>
        <span className="clip">{words}</span> <span className="hint">Drag over the bars to zoom</span>
      </p>
      <div className="lane">
        <span className="muted" aria-hidden>
          {count(tallest)}
        </span>
        <div
          className="strip histogram"
          role="slider"
          tabIndex={0}
          aria-label="Time to zoom to: pick with the arrow keys and Shift, then press Enter"
          aria-valuemin={0}
          aria-valuemax={intervals - 1}
          aria-valuenow={first}
          aria-valuetext={words}
          {...handlers}
        >
          {gaps.map(
            (gap, i) => !gap.clusters && <i key={i} className="gap" style={between(gap.since, gap.until)} title={gap.why} />,
          )}
          {totals.map(
            (total, i) =>
              total > 0 && (
                <span key={i} style={{ ...between(edge(i), edge(i + 1)), height: `${Math.max(8, (100 * total) / tallest)}%` }}>
                  {sorts.map(
                    (sort) => counts[sort][i]! > 0 && <i key={sort} className={sort} style={{ flexGrow: counts[sort][i] }} />,
                  )}
                </span>
              ),
          )}
          {range && <i className="picked" style={between(from, to)} />}
        </div>
      </div>
      <div className="lane" aria-hidden>
        <span />
        <div className="strip axis">
          {ticksOf(scale).map(([time, label]) => (
            <span key={time} style={{ left: `${percent(time)}%` }}>
              {label}
            </span>
          ))}
        </div>
      </div>
    </>
  );
}

/** By how many intervals each key of a slider moves. */
const steps: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };

/** Lets the user pick some of a row of intervals, by pointer or by keys. */
function useSelection({ intervals, intervalAt }: Scale, onPick: (first: number, last: number) => void) {
  const [ends, setEnds] = useState<[anchor: number, head: number]>();
  const inside = (interval: number) => Math.min(intervals - 1, Math.max(0, interval));
  const range = ends && ([inside(Math.min(...ends)), inside(Math.max(...ends))] as const);
  const under = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    return inside(intervalAt((clientX - left) / width));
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
      const step = steps[event.key];
      if (step) {
        event.preventDefault(); // or the page would scroll too
        const head = inside((ends?.[1] ?? intervals) + step);
        setEnds([ends && event.shiftKey ? ends[0] : head, head]);
      } else if (event.key === 'Enter') pick();
      else if (event.key === 'Escape') setEnds(undefined);
    },
  };
  return { range, handlers };
}
