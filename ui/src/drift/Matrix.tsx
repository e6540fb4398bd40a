import type { Drift } from '../api/types';
import { plural } from '../lib/format';
import { differences, letterOf, variantOf, withoutBaseline } from './variants';

interface Props {
  drift: Drift[];
  clusters: string[];
  baseline?: string;
  onOpen: (object: string, cluster: string) => void;
}

export function Matrix({ drift, clusters, baseline, onOpen }: Props) {
  return (
    <div className="card scroll">
      <table className="matrix" aria-label="Objects by cluster">
        <thead>
          <tr>
            <th>Object</th>
            {clusters.map((cluster) => (
              <th key={cluster}>{cluster}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {drift.map((item) => {
            const prefix = item.namespace ? `${item.namespace}/` : '';
            return (
              <tr key={prefix + item.name}>
                <th scope="row">
                  <span className="muted">{prefix}</span>
                  {item.name}
                </th>
                {clusters.map((cluster) => (
                  <td key={cluster}>
                    <Cell
                      drift={item}
                      cluster={cluster}
                      baseline={baseline}
                      onClick={() => onOpen(prefix + item.name, cluster)}
                    />
                  </td>
                ))}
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

function Cell({ drift, cluster, baseline, onClick }: { drift: Drift; cluster: string; baseline?: string; onClick: () => void }) {
  const variant = variantOf(drift, cluster);
  const [look, label] = describe(drift, cluster, baseline);
  return (
    <button className={look} onClick={onClick}>
      {variant >= 0 && <b>{letterOf(variant)}</b>} {label}
    </button>
  );
}
