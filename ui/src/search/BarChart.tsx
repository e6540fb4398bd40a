import { Link } from 'wouter';
import type { Group } from '../api/types';
import { count, text } from '../lib/format';

interface Props {
  groups: Group[];
  total: number;
  /** The order of the keys in a label. */
  order: string[];
  /** Where a group's objects are listed. */
  urlOf: (group: Group) => string | undefined;
}

export function BarChart({ groups, total, order, urlOf }: Props) {
  const most = Math.max(...groups.map((group) => group.count));
  const labelOf = ({ key }: Group) =>
    Object.keys(key)
      .sort((a, b) => order.indexOf(a) - order.indexOf(b))
      .map((name) => text(key[name]) || '(none)')
      .join(' · ');
  return (
    <div className="page" tabIndex={0} role="region" aria-label="Groups">
      <ol className="bars">
        {groups.map((group) => (
          <li key={JSON.stringify(group.key)}>
            <span className="clip" title={labelOf(group)}>
              {urlOf(group) ? <Link href={urlOf(group)!}>{labelOf(group)}</Link> : labelOf(group)}
            </span>
            <span className="number">{count(group.count)}</span>
            <span className="bar" style={{ width: `${(100 * group.count) / most}%` }} />
          </li>
        ))}
      </ol>
      {total > groups.length && <p className="muted">These are the {groups.length} largest groups. The exports have all.</p>}
    </div>
  );
}
