import { Unplug } from 'lucide-react';
import { useAddress } from '../app/address';
import { count, distinct, plural, type Tone } from '../lib/format';
import { SelectFilter, TextFilter } from '../parts/Filters';
import { Empty } from '../parts/States';
import { Status } from '../parts/Status';
import type { Answers } from './answers';
import { arrange, hasWords, isCutOff, type Cluster } from './arrange';
import { worstFirst } from './health';
import { SmallTile, Tile } from './Tile';
import { totalsOf } from './totals';

/** How many clusters get full tiles, unless the URL says which to draw. */
const mostInFull = 12;

const toneNames: Record<Tone, string> = { bad: 'critical', warn: 'with warnings', idle: 'unknown', good: 'healthy' };

/** What the parameter "health" can pick. */
const states = [
  ...worstFirst.map((tone) => ({ id: toneNames[tone], tone, has: ({ health }: Cluster) => health.tone === tone })),
  { id: 'not connected', tone: undefined, has: isCutOff },
];

/** Counts the clusters in each state. A count is a button that shows only those. */
export function Tally({ clusters }: { clusters: Cluster[] }) {
  const [{ health }, change] = useAddress();
  return states.map(({ id, tone, has }) => {
    const number = clusters.filter(has).length;
    const label = `${count(number)} ${id}`;
    const pick = () => {
      change({ health: health === id ? '' : id });
      document.getElementById('clusters')?.scrollIntoView();
    };
    return (
      (number > 0 || health === id) && (
        <button key={id} aria-pressed={health === id} onClick={pick}>
          {tone ? (
            <Status tone={tone}>{label}</Status>
          ) : (
            <>
              <Unplug /> {label}
            </>
          )}
        </button>
      )
    );
  });
}

export function Clusters({ clusters, answers }: { clusters: Cluster[]; answers: Answers }) {
  const [{ q = '', health, group, tiles }] = useAddress();
  const state = states.find(({ id }) => id === health);
  const picked = clusters.filter((cluster) => hasWords(cluster, q) && (!state || state.has(cluster)));
  const small = tiles ? tiles === 'small' : picked.length > mostInFull;
  const labels = distinct(clusters.flatMap(({ labels }) => Object.keys(labels))).sort();
  return (
    <section id="clusters">
      <div className="section-head">
        <h2>
          Clusters{' '}
          <span className="muted">
            {picked.length < clusters.length && `${count(picked.length)} of `}
            {count(clusters.length)}
          </span>
        </h2>
        <div className="actions">
          <TextFilter main name="q" label="Filter the tiles" placeholder="Filter by name, label or version" />
          <SelectFilter
            name="group"
            label="Group by"
            options={[['', 'Not grouped'], ...labels.map((label): [string, string] => [label, `By ${label}`])]}
          />
          <SelectFilter
            name="tiles"
            label="Size of the tiles"
            options={[
              ['', 'Tiles to fit'],
              ['full', 'Full tiles'],
              ['small', 'Small tiles'],
            ]}
          />
        </div>
      </div>
      {picked.length === 0 && <Empty title="No cluster matches" />}
      {arrange(picked, group).map(([value, members]) => (
        <div key={JSON.stringify([value])} className="tile-group">
          {group && (
            <h3>
              {value === undefined ? `Without ${group}` : `${group}=${value}`}{' '}
              <span className="muted">{plural(members.length, 'cluster')}</span>
            </h3>
          )}
          {small ? (
            <ul className="small-tiles">
              {members.map((cluster) => (
                <SmallTile key={cluster.name} cluster={cluster} />
              ))}
            </ul>
          ) : (
            <div className="tiles">
              {members.map((cluster) => (
                <Tile key={cluster.name} cluster={cluster} totals={totalsOf(answers, cluster.name)} />
              ))}
            </div>
          )}
        </div>
      ))}
      {!small && picked.length > 0 && <p className="muted">CPU and memory are what is requested, of what is allocatable.</p>}
    </section>
  );
}
