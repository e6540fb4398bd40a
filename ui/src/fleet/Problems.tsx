import { useQueries } from '@tanstack/react-query';
import { CircleCheck, Lock } from 'lucide-react';
import { Link } from 'wouter';
import { codeOf } from '../api/http';
import { useKinds } from '../api/kinds';
import { fleetQuery } from '../api/query';
import type { Row } from '../api/types';
import { searchUrl } from '../app/address';
import { count, text } from '../lib/format';
import * as columns from '../parts/columns';
import { Gaps, Notice } from '../parts/Notice';
import { RowTable } from '../parts/RowTable';
import { Empty, Loading, shown } from '../parts/States';
import { Status } from '../parts/Status';
import { podTone } from './totals';

const perKind = 25;

// These read cells alone, which the server does without opening the objects.
const partlyReady = "cells.Ready != '1/1' && !cells.Ready.endsWith('/' + cells.Ready.split('/')[0])";
const broken: Record<string, string> = {
  nodes: "!cells.Status.startsWith('Ready')",
  pods: `cells.Status == 'Running' ? ${partlyReady} : !(cells.Status in ['Completed', 'Succeeded', 'Terminating'])`,
  'deployments.apps': "int(cells.Ready.split('/')[0]) < int(cells.Ready.split('/')[1])",
  'statefulsets.apps': "int(cells.Ready.split('/')[0]) < int(cells.Ready.split('/')[1])",
  'daemonsets.apps': 'cells.Ready < cells.Desired',
};

const messages = [
  "object.?status.?containerStatuses.orValue([]).map(c, c.?state.?waiting.?message.orValue(''))",
  "object.?status.?conditions.orValue([]).filter(c, c.status != 'True' && c.type in ['Ready', 'PodScheduled', 'Available']).map(c, c.?message.orValue(''))",
  "[object.?status.?message.orValue('')]",
].join(' + ');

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

export function Problems() {
  const served = useKinds().data;
  const kinds = Object.keys(broken).flatMap((id) => served?.get(id) ?? []);
  const queries = useQueries({
    queries: kinds.map(({ id }) =>
      fleetQuery('fleet', {
        kinds: [id],
        where: broken[id],
        columns: [{ name: 'messages', expression: messages }],
        sort: ['-created'],
        limit: perKind,
      }),
    ),
  });
  const answers = queries.map(shown);
  const rows = answers.flatMap((answer) => answer?.rows ?? []);
  const total = answers.reduce((sum, answer) => sum + (answer?.total ?? 0), 0);
  const unchecked = kinds.filter((_, i) => queries[i]!.error && !answers[i]);
  const failure = queries.find(({ error }, i) => error && !answers[i])?.error;
  const complete = answers.every((answer) => answer?.complete);

  return (
    <section>
      <h2>
        Broken now <span className="muted">{total > 0 && count(total)}</span>
      </h2>
      <Gaps of={answers.find((answer) => answer && !answer.complete)} />
      {failure && (
        <Notice tone="idle" title={`Not checked: ${unchecked.map(({ title }) => title).join(', ')}.`}>
          {codeOf(failure) === 403 ? 'You may not list them in all namespaces.' : failure.message}
        </Notice>
      )}
      {rows.length > 0 ? (
        <RowTable
          label="Broken objects"
          rows={rows}
          columns={[columns.name, columns.cluster, columns.namespace, columns.kind, problem, message, columns.created]}
        />
      ) : !served || queries.some(({ isPending }) => isPending) ? (
        <Loading />
      ) : (
        <div className="card">
          {answers.some(Boolean) ? (
            <Empty icon={CircleCheck} title={complete ? 'Nothing is broken' : 'Nothing is broken in what could be checked'} />
          ) : (
            <Empty icon={Lock} title="Nothing could be checked" />
          )}
        </div>
      )}
      <p className="more">
        {kinds.map(({ id, title }, i) => {
          const total = answers[i]?.total ?? 0;
          return (
            total > perKind && (
              <Link
                key={id}
                href={searchUrl({ kind: id, q: `where ${broken[id]}` })}
              >{`All ${count(total)} broken ${title}`}</Link>
            )
          );
        })}
      </p>
    </section>
  );
}
