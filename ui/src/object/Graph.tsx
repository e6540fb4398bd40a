import { Waypoints } from 'lucide-react';
import type { Edge, Row } from '../api/types';
import { stateOf, text, toneOf } from '../lib/format';
import { Gaps } from '../parts/Notice';
import { ObjectLink } from '../parts/ObjectLink';
import { Empty, Pending, shown } from '../parts/States';
import { Status } from '../parts/Status';
import { MoreRelated } from './MoreRelated';
import type { TabProps } from './ObjectView';
import { layers, useRelated } from './related';

const box = { width: 216, height: 52 };
const step = { x: box.width + 64, y: box.height + 12 };

export function Graph({ of, object }: TabProps) {
  const query = useRelated(of);
  const status = shown(query);
  if (!status) return <Pending error={query.error} />;
  // Events have a tab of their own.
  const rows = (status.rows ?? []).filter(({ kind }, i) => kind !== 'Event' || i === 0);
  const drawn = new Set(rows.map(({ uid }) => uid));
  const edges = (status.edges ?? []).filter(({ from, to }) => drawn.has(from) && drawn.has(to));
  return (
    <>
      <Gaps of={{ members: status.members }} error={query.error} />
      <MoreRelated status={status} />
      {rows.length > 1 ? (
        <div className="page graph">
          <Drawing columns={layers(rows, edges)} edges={edges} own={object.metadata.uid} />
          <p className="muted">A solid line leads to what is owned. A dashed one leads to what is selected, used or run on.</p>
        </div>
      ) : (
        <Empty icon={Waypoints} title="Nothing is related">
          Nothing that you may see owns, selects or uses this object, or the other way round.
        </Empty>
      )}
    </>
  );
}

function Drawing({ columns, edges, own }: { columns: Row[][]; edges: Edge[]; own: string }) {
  const tallest = Math.max(...columns.map((column) => column.length));
  const indent = (column: Row[]) => Math.max(0, Math.min(tallest, 8) - column.length) / 2; // centred, but in view
  const places = new Map(
    columns.flatMap((column, x) =>
      column.map((row, y) => [row.uid, { row, left: x * step.x, top: (y + indent(column)) * step.y }] as const),
    ),
  );
  const size = { width: (columns.length - 1) * step.x + box.width, height: tallest * step.y };
  const curve = ({ from, to }: Edge) => {
    const [a, b] = [places.get(from)!, places.get(to)!];
    const [x, ya, yb] = [a.left + box.width, a.top + box.height / 2, b.top + box.height / 2];
    return `M${x},${ya} C${x + 32},${ya} ${b.left - 32},${yb} ${b.left},${yb}`;
  };
  return (
    <div className="drawing" style={size}>
      <svg {...size} aria-hidden>
        {edges.map((edge) => (
          <path
            key={edge.from + edge.to + edge.type}
            d={curve(edge)}
            strokeDasharray={edge.type === 'Owns' ? undefined : '3 4'}
          />
        ))}
      </svg>
      <ul aria-label="Related objects">
        {[...places.values()].map(({ row, ...place }) => {
          const state = stateOf(row.cells?.Status, row.cells);
          return (
            <li key={row.uid} className="card" aria-current={row.uid === own} title={row.name} style={{ ...box, ...place }}>
              <span className="muted">{row.kind}</span>
              {state ? <Status tone={toneOf(state)}>{state}</Status> : <span className="muted">{text(row.cells?.Ready)}</span>}
              <ObjectLink to={row} />
            </li>
          );
        })}
      </ul>
    </div>
  );
}
