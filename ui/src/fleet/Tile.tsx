import { Plug, RefreshCw, Unplug } from 'lucide-react';
import { Link } from 'wouter';
import { browseUrl, fleetUrl, useAddress } from '../app/address';
import { count, rounded, sentence, type Tone } from '../lib/format';
import { Status } from '../parts/Status';
import { factsOf, isCutOff, type Cluster } from './arrange';
import type { Connection } from './health';
import type { Totals } from './totals';

const unknown = <span className="muted">–</span>;

const icons = { connected: Plug, 'catching up': RefreshCw, lost: Unplug };

/** A shape and not a colour, since a tile's colour is its cluster's health. */
function ConnectionMark({ of: { state, label }, short }: { of: Connection; short?: boolean }) {
  const Icon = icons[state];
  return (
    <span className="connection" data-state={state} title={label}>
      <Icon /> <span className={short ? 'unseen' : undefined}>{label}</span>
    </span>
  );
}

/** A tile for a large fleet. It leads to the cluster's own problems and full tile. */
export function SmallTile({ cluster }: { cluster: Cluster }) {
  const { name, health, connection } = cluster;
  const [{ namespace }] = useAddress();
  return (
    <li>
      <Link
        className={`card tinted ${health.tone}`}
        href={fleetUrl({ cluster: name, namespace })}
        title={`${name} ${factsOf(cluster)}`}
      >
        <span className="name clip">{name}</span> {isCutOff(cluster) && <ConnectionMark short of={connection!} />}{' '}
        <span className="muted clip">{health.label}</span>
      </Link>
    </li>
  );
}

export function Tile({ cluster, totals }: { cluster: Cluster; totals: Totals }) {
  const { name, health, connection, staleness } = cluster;
  const trouble = sentence(staleness ?? connection?.message);
  const { pods, nodes, requested, allocatable } = totals;
  const [{ namespace }] = useAddress();
  return (
    <section className={`card tile tinted ${health.tone}`} aria-label={name} data-stale={!!staleness || totals.old}>
      <header>
        <h3 className="clip">
          <Link href={browseUrl('pods', { cluster: name, namespace })}>{name}</Link>
        </h3>
        <Status tone={health.tone}>{health.label}</Status>
      </header>
      <p className="muted about">
        <span className="clip" title={factsOf(cluster)}>
          {factsOf(cluster)}
        </span>
        {connection && <ConnectionMark of={connection} />}
      </p>
      <dl>
        <dt>Nodes</dt>
        <dd>
          {nodes ? (
            <Link href={browseUrl('nodes', { cluster: name })} className={nodes.ready < nodes.all ? 'problem' : undefined}>
              {count(nodes.ready)} of {count(nodes.all)} ready
            </Link>
          ) : (
            unknown
          )}
        </dd>
        <Meter label="CPU" used={requested?.cpu} room={allocatable?.cpu} size={1} unit="cores" />
        <Meter label="Memory" used={requested?.memory} room={allocatable?.memory} size={2 ** 30} unit="GiB" />
        <dt>Pods</dt>
        <dd>{pods ? <PodChart pods={pods} /> : unknown}</dd>
      </dl>
      {trouble && (
        <p className="trouble" title={trouble}>
          {trouble}
        </p>
      )}
    </section>
  );
}

function Meter({ label, used, room, size, unit }: { label: string; used?: number; room?: number; size: number; unit: string }) {
  const share = room && used ? used / room : 0;
  const amount = (n: number | undefined) => (n === undefined ? '–' : rounded(n / size));
  return (
    <>
      <dt>{label}</dt>
      <dd title="Requested, of what the nodes can allocate">
        {used === undefined && room === undefined ? (
          unknown
        ) : (
          <>
            <span className="track">
              <span className={share > 0.9 ? 'warn' : 'active'} style={{ width: `${Math.min(100, 100 * share)}%` }} />
            </span>
            <span className="number">
              {amount(used)} <span className="muted">{`/ ${amount(room)} ${unit}`}</span>
            </span>
          </>
        )}
      </dd>
    </>
  );
}

const states: [Tone, string][] = [
  ['good', 'running'],
  ['warn', 'starting or stopping'],
  ['bad', 'failing'],
  ['idle', 'finished'],
];

function PodChart({ pods }: { pods: Record<Tone, number> }) {
  const present = states.filter(([tone]) => pods[tone] > 0);
  return (
    <>
      <span className="track stacked">
        {present.map(([tone]) => (
          <span key={tone} className={tone} style={{ flexGrow: pods[tone] }} />
        ))}
      </span>
      <span className="number">{count(Object.values(pods).reduce((a, b) => a + b))}</span>
      <span className="legend">
        {present.map(([tone, label]) => (
          <Status key={tone} tone={tone}>
            {count(pods[tone])} {label}
          </Status>
        ))}
      </span>
    </>
  );
}
