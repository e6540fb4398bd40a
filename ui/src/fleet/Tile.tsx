import { Link } from 'wouter';
import type { Member } from '../api/types';
import { browseUrl } from '../app/address';
import { age, count, rounded, sentence, type Tone } from '../lib/format';
import { Status } from '../parts/Status';
import type { Health } from './health';
import type { Totals } from './totals';

const unknown = <span className="muted">–</span>;

export function Tile({ name, member, health, totals }: { name: string; member?: Member; health: Health; totals: Totals }) {
  const { pods, nodes, requested, allocatable } = totals;
  const { kubernetesVersion, staleSince } = member?.status ?? {};
  const labels = Object.entries(member?.metadata.labels ?? {}).map((label) => label.join('='));
  const facts = [kubernetesVersion, ...labels].filter(Boolean).join(' · ');
  return (
    <section className="card tile" aria-label={name} data-stale={!!staleSince || totals.old}>
      <header>
        <h2 className="clip">
          <Link href={browseUrl('pods', { cluster: name })}>{name}</Link>
        </h2>
        <Status tone={health.tone}>{health.label}</Status>
      </header>
      <p className="muted clip" title={facts}>
        {facts}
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
      {(staleSince || health.message) && (
        <p className="trouble" title={health.message}>
          {staleSince && <strong>Stale for {age(staleSince)}. </strong>}
          {sentence(health.message)}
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
              <span className={share > 0.9 ? 'warn' : undefined} style={{ width: `${Math.min(100, 100 * share)}%` }} />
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
