import type { Drift } from '../api/types';
import { plural } from '../lib/format';
import { differences, letterOf, variantOf } from './variants';

interface Props {
  drift: Drift[];
  clusters: string[];
  onOpen: (object: string, cluster: string) => void;
}

export function Matrix({ drift, clusters, onOpen }: Props) {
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
                    <Cell drift={item} cluster={cluster} onClick={() => onOpen(prefix + item.name, cluster)} />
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

function Cell({ drift, cluster, onClick }: { drift: Drift; cluster: string; onClick: () => void }) {
  const variant = variantOf(drift, cluster);
  const absence = drift.missing?.includes(cluster) ? 'missing' : 'unknown';
  const [look, label] =
    variant < 0
      ? [absence, absence]
      : variant === 0
        ? ['same', 'baseline']
        : ['differs', plural(differences(drift, variant).length, 'field')];
  return (
    <button className={look} onClick={onClick}>
      {variant >= 0 && <b>{letterOf(variant)}</b>} {label}
    </button>
  );
}
