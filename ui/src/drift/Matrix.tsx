import { Link } from 'wouter';
import type { Kind } from '../api/kinds';
import type { Drift } from '../api/types';
import { workloadUrl } from '../app/address';
import { plural } from '../lib/format';
import { isWorkload } from '../lib/workloads';
import { Some } from '../parts/Some';
import { differences, letterOf, variantOf, withoutBaseline } from './variants';

/** With more clusters than this, a row has a cell for each set of clusters that agree, and not one for each cluster. */
const mostColumns = 16;

interface Props {
  kind: Kind;
  drift: Drift[];
  clusters: string[];
  baseline?: string;
  onOpen: (object: string, cluster: string) => void;
}

export function Matrix({ kind, drift, clusters, baseline, onOpen }: Props) {
  const isWide = clusters.length > mostColumns;
  return (
    <div className="card scroll">
      <table className="matrix" aria-label="Objects by cluster">
        <thead>
          <tr>
            <th>Object</th>
            {(isWide ? ['Clusters that agree'] : clusters).map((cluster) => (
              <th key={cluster}>{cluster}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {drift.map((item) => {
            const prefix = item.namespace ? `${item.namespace}/` : '';
            const cell = (cluster: string, note?: string) => (
              <DriftCell
                key={cluster}
                drift={item}
                {...{ cluster, baseline, note }}
                onClick={() => onOpen(prefix + item.name, cluster)}
              />
            );
            const cellOfSet = (set?: string[]) =>
              set && cell(set[0]!, set.length > 2 ? plural(set.length, 'cluster') : set.join(', '));
            return (
              <tr key={prefix + item.name}>
                <th scope="row">
                  <span className="muted">{prefix}</span>
                  {isWorkload(kind) ? <Link href={workloadUrl(kind.id, item)}>{item.name}</Link> : item.name}
                </th>
                {isWide ? (
                  <td className="sets">
                    {/* An object that has its cluster's name in it has as many variants as there are clusters. */}
                    <Some few={8} of={item.variants?.map(({ clusters }) => cellOfSet(clusters)) ?? []} />
                    {[item.missing, item.unknown].map(cellOfSet)}
                  </td>
                ) : (
                  clusters.map((cluster) => <td key={cluster}>{cell(cluster)}</td>)
                )}
              </tr>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}

function describe(drift: Drift, cluster: string, baseline: string | undefined): [look: string, label: string] {
  const variant = variantOf(drift, cluster);
  if (variant < 0) return drift.missing?.includes(cluster) ? ['missing', 'missing'] : ['unknown', 'unknown'];
  const lack = withoutBaseline(drift, baseline);
  if (lack) return lack === 'missing' ? ['differs', `not in ${baseline}`] : ['unknown', 'no baseline'];
  return variant === 0 ? ['same', 'baseline'] : ['differs', plural(differences(drift, variant).length, 'field')];
}

interface CellProps {
  drift: Drift;
  cluster: string;
  baseline?: string;
  /** Says which clusters it stands for. */
  note?: string;
  onClick: () => void;
}

/** How one cluster's copy compares with the baseline's. */
export function DriftCell({ drift, cluster, baseline, note, onClick }: CellProps) {
  const variant = variantOf(drift, cluster);
  const [look, label] = describe(drift, cluster, baseline);
  return (
    <button className={`variant ${look}`} onClick={onClick}>
      {variant >= 0 && <b>{letterOf(variant)}</b>} {label}
      {note && ` · ${note}`}
    </button>
  );
}
