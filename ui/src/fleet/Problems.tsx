import { CircleCheck, CircleHelp } from 'lucide-react';
import { Link } from 'wouter';
import { useKinds } from '../api/kinds';
import type { Row } from '../api/types';
import { searchUrl } from '../app/address';
import { count, text } from '../lib/format';
import * as columns from '../parts/columns';
import { RowTable } from '../parts/RowTable';
import { Empty, Pending } from '../parts/States';
import { Status } from '../parts/Status';
import type { Answers } from './answers';
import { checks, type Checked } from './questions';
import { brokenCount, podTone } from './totals';

function problemOf({ kind, cells = {} }: Row): string {
  if (kind === 'DaemonSet') return `${text(cells.Ready)}/${text(cells.Desired)} ready`;
  return cells.Status && cells.Status !== 'Running' ? text(cells.Status) : `${text(cells.Ready)} ready`;
}

const problem: columns.Column = {
  title: 'Problem',
  key: 'problem',
  value: problemOf,
  render: (row) => <Status tone={problemOf(row).endsWith(' ready') ? 'warn' : podTone(problemOf(row))}>{problemOf(row)}</Status>,
};

const message: columns.Column = {
  title: 'Message',
  key: 'message',
  value: (row) => (row.columns?.messages as string[] | null)?.find(Boolean),
};

export function Problems({ answers }: { answers: Answers }) {
  const { pods, nodes, broken } = answers;
  const { data: served, error } = useKinds();
  const ids = Object.keys(broken) as Checked[];
  const rows = Object.values(broken).flatMap(({ status }) => status?.rows ?? []);
  const total = brokenCount(answers);
  const sources = [pods, nodes, ...Object.values(broken)];
  const uncached = ids.filter((id) => served && !served.has(id));
  const whole = uncached.length === 0 && sources.every(({ status, error }) => !error && status?.complete !== false);

  return (
    <section id="broken">
      <h2>
        {sources.some(({ status, error }) => status && error) ? 'Broken when last checked' : 'Broken now'}{' '}
        <span className="muted">{total > 0 && count(total)}</span>
      </h2>
      {rows.length > 0 ? (
        <RowTable
          label="Broken objects"
          rows={rows}
          columns={[columns.name, columns.cluster, columns.namespace, columns.kind, problem, message, columns.created]}
        />
      ) : !served || sources.some(({ loading }) => loading) ? (
        <Pending error={served ? null : error} />
      ) : (
        <div className="card">
          {whole ? (
            <Empty icon={CircleCheck} title="Nothing is broken" />
          ) : (
            <Empty
              icon={CircleHelp}
              title={
                sources.some(({ status }) => status) ? 'Nothing to list, but not all was checked' : 'Nothing could be checked'
              }
            />
          )}
        </div>
      )}
      <p className="more">
        {ids.map((id) => {
          const { total = 0, rows = [] } = broken[id].status ?? {};
          return (
            total > rows.length && (
              <Link key={id} href={searchUrl({ kind: id, q: `where ${checks[id].where}` })}>
                {`All ${count(total)} broken ${checks[id].title}`}
              </Link>
            )
          );
        })}
        {uncached.length > 0 && (
          <span className="muted">Not cached, and so not checked: {uncached.map((id) => checks[id].title).join(', ')}.</span>
        )}
      </p>
    </section>
  );
}
