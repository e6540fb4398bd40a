import { Fragment, type ReactNode } from 'react';
import { Link } from 'wouter';
import { useKinds } from '../api/kinds';
import type { Condition } from '../api/types';
import { browseUrl, workloadUrl } from '../app/address';
import { age, text } from '../lib/format';
import * as columns from '../parts/columns';
import { NotRefreshed } from '../parts/Notice';
import { ObjectLink } from '../parts/ObjectLink';
import { RowTable } from '../parts/RowTable';
import { shown } from '../parts/States';
import { Table } from '../parts/Table';
import { MoreRelated } from './MoreRelated';
import type { TabProps } from './ObjectView';
import { Containers } from './pod/Containers';
import { useRelated, workloadAbove } from './related';
import { Verdict } from './Verdict';

export function Overview({ of, object }: TabProps) {
  const { metadata } = object;
  const query = useRelated(of);
  const related = shown(query);
  const [own, ...others] = related?.rows ?? [];
  const pods = of.kind.id === 'pods' ? [] : others.filter(({ kind }) => kind === 'Pod');
  const cells = related?.kinds?.find(({ kind }) => kind === of.kind.kind)?.cells ?? [];
  const place = { cluster: of.cluster, namespace: of.namespace };
  const workload = workloadAbove(of, related, useKinds().data);

  const facts: [string, ReactNode][] = [
    ...cells
      .filter(({ name }) => !/^(Name|Age|CLUSTER|Containers|Images)$/.test(name) && !/^(<none>)?$/.test(text(own?.cells?.[name])))
      .map(({ name }): [string, ReactNode] => [name, columns.show(columns.cell(name), own!)]),
    // An evicted pod that has been replaced is no problem, and still has its reason.
    ['Reason', [object.status?.reason, object.status?.message].map(text).filter(Boolean).join(': ')],
    ['Created', <time title={metadata.creationTimestamp}>{age(metadata.creationTimestamp)} ago</time>],
    ['Terminating', metadata.deletionTimestamp],
    [
      'Owner',
      metadata.ownerReferences?.map((owner) => (
        <ObjectLink key={owner.uid} to={{ ...owner, ...place }}>{`${owner.kind} ${owner.name}`}</ObjectLink>
      )),
    ],
    [
      'In every cluster',
      workload && (
        <Link className="link" href={workloadUrl(workload.kind.id, workload)}>{`${workload.kind.kind} ${workload.name}`}</Link>
      ),
    ],
  ];
  const labels = Object.entries(metadata.labels ?? {}).map((label) => label.join('='));
  // That one repeats the whole object, a Secret's values included.
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => !key.endsWith('/last-applied-configuration'));

  return (
    <div className="page" tabIndex={0} role="region" aria-label="Overview">
      {related && <NotRefreshed error={query.error} />}
      <Verdict of={of} object={object} />
      <dl className="facts">
        {facts.map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ),
        )}
      </dl>
      <Containers object={object} />
      {pods.length > 0 && (
        <section>
          <h2>Pods</h2>
          <MoreRelated status={related} />
          <RowTable
            label="Pods"
            rows={pods}
            columns={[columns.name, ...['Ready', 'Status', 'Restarts', 'Node', 'Age'].map(columns.cell)]}
          />
        </section>
      )}
      {Array.isArray(object.status?.conditions) && <Conditions conditions={object.status.conditions} />}
      {labels.length > 0 && (
        <section>
          <h2>Labels</h2>
          <div className="chips">
            {labels.map((label) => (
              <Link key={label} className="chip" href={browseUrl(of.kind.id, { labels: label })}>
                {label}
              </Link>
            ))}
          </div>
        </section>
      )}
      {annotations.length > 0 && (
        <section>
          <h2>Annotations</h2>
          <dl className="pairs">
            {annotations.map(([key, value]) => (
              <Fragment key={key}>
                <dt>{key}</dt>
                <dd>{value}</dd>
              </Fragment>
            ))}
          </dl>
        </section>
      )}
    </div>
  );
}

function Conditions({ conditions }: { conditions: Condition[] }) {
  return (
    <section>
      <h2>Conditions</h2>
      <Table label="Conditions" titles={['Type', 'Status', 'Reason', 'Message', 'Since']}>
        {conditions.map((condition, i) => (
          <tr key={i}>
            <td>{text(condition.type)}</td>
            <td>{text(condition.status)}</td>
            <td>{text(condition.reason)}</td>
            <td className="prose">{text(condition.message)}</td>
            <td>{condition.lastTransitionTime && age(condition.lastTransitionTime)}</td>
          </tr>
        ))}
      </Table>
    </section>
  );
}
