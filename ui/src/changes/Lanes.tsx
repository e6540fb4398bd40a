import { now } from '../api/moment';
import type { Problem, QueryStatus } from '../api/types';
import { useAddress } from '../app/address';
import { count, plural } from '../lib/format';
import { clock } from '../lib/time';
import { Histogram } from './Histogram';
import { periodValues } from './period';
import { inWords, scaleOf, sorts, sum, type Counts, type Gap, type Scale } from './scale';

/** How many lanes show before the rest are asked for. */
const firstLanes = 8;

const legend = {
  changes: 'Change',
  failures: 'Failure',
  recoveries: 'Recovery',
  'open critical': 'Critical, still open',
  'open warning': 'Warning, still open',
  gap: 'Not fully known',
};

interface LaneFacts {
  name: string;
  counts: Counts;
  gaps: Gap[];
  open: Problem[];
}

/** Of many clusters, those with trouble and then the busiest are the ones to see first. */
const byInterest = (a: LaneFacts, b: LaneFacts) =>
  b.open.length - a.open.length ||
  sum(b.counts.failures) - sum(a.counts.failures) ||
  sum(b.counts.changes) - sum(a.counts.changes);

/** A histogram of the fleet's changes, and below it on the same axis a lane for each cluster. width is an interval's length. */
export function Lanes({ status, width, problems }: { status: QueryStatus; width: number; problems: Problem[] }) {
  const [{ lanes: wantsAll, until }, change] = useAddress();
  const scale = scaleOf(status.history!, width);
  const { clusters = [] } = status.history!.histogram!;
  const unseen = status.members?.filter(({ state }) => state === 'LeftOut' || state === 'Forbidden') ?? [];
  const lanes = (status.members ?? []).map((member): LaneFacts => {
    const { name, message: why = '' } = member;
    return {
      name,
      counts: scale.summed(clusters.filter(({ cluster }) => cluster === name)),
      gaps: [
        ...scale.gaps.filter(({ clusters }) => clusters?.includes(name) ?? true),
        ...(unseen.includes(member) ? [{ since: scale.since, until: scale.until, why }] : []),
      ],
      open: problems.filter(({ cluster, since }) => cluster === name && Date.parse(since) <= scale.until),
    };
  });
  const first = lanes.toSorted(byInterest).slice(0, firstLanes);
  const zoom = (from: number, to: number) => {
    // The last bar of a timeline that follows the present goes on following it.
    const isLive = to === scale.intervals - 1 && !until;
    change({ ...periodValues(scale.edge(from), isLive ? Infinity : scale.edge(to + 1), now()), id: '' });
  };

  return (
    <section className="card lanes" aria-label="Timeline">
      <Histogram scale={scale} counts={scale.summed(clusters)} isPartial={unseen.length > 0} onZoom={zoom} />
      {lanes.map(
        (lane) =>
          (wantsAll || first.includes(lane)) && (
            <div key={lane.name} className="lane">
              <button className="quiet" title={`Only ${lane.name}`} onClick={() => change({ cluster: lane.name, id: '' })}>
                <span className="clip">{lane.name}</span>
              </button>
              <Lane {...lane} scale={scale} onZoom={zoom} />
            </div>
          ),
      )}
      <div className="legend muted">
        {lanes.length > firstLanes && (
          <button onClick={() => change({ lanes: wantsAll ? '' : 'all' })}>
            {wantsAll ? `Only the ${firstLanes} busiest clusters` : `All ${count(lanes.length)} clusters`}
          </button>
        )}
        {Object.entries(legend).map(([look, label]) => (
          <span key={look}>
            <i className={look} /> {label}
          </span>
        ))}
      </div>
    </section>
  );
}

function Lane({
  name,
  counts,
  gaps,
  open,
  scale,
  onZoom,
}: LaneFacts & { scale: Scale; onZoom: (from: number, to: number) => void }) {
  const { between, edge, until } = scale;
  const label = `${name}: ${inWords(counts)}, ${plural(open.length, 'problem')} still open${gaps.length > 0 ? ', as far as is known' : ''}`;
  return (
    <div className="strip" role="img" aria-label={label}>
      {gaps.map((gap, i) => (
        <i key={i} className="gap" style={between(gap.since, gap.until)} title={gap.why} />
      ))}
      {(['warning', 'critical'] as const).map((severity) => {
        const began = Math.min(...open.filter((problem) => problem.severity === severity).map(({ since }) => Date.parse(since)));
        return began < Infinity && <i key={severity} className={`open ${severity}`} style={between(began, until)} />;
      })}
      {counts.changes.map(
        (_, i) =>
          sorts.some((sort) => counts[sort][i]) && (
            <span
              key={i}
              style={between(edge(i), edge(i + 1))}
              title={`${clock(edge(i))}: ${inWords(counts, i, i)}`}
              onClick={() => onZoom(i, i)}
            >
              {sorts.map((sort) => counts[sort][i]! > 0 && <i key={sort} className={sort} />)}
            </span>
          ),
      )}
    </div>
  );
}
