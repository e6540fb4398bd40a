import type { Release } from '../api/types';
import { age, byNumber } from '../lib/format';
import { Some } from '../parts/Some';
import { Status } from '../parts/Status';
import { Report, type Layout } from './Report';
import { useSurvey } from './survey';

function Cells({ row }: { row: [Release, ...Release[]] }) {
  const [{ name, namespace, chart, version, appVersion, status }] = row;
  const latest = row
    .flatMap(({ updated }) => updated ?? [])
    .sort()
    .at(-1);
  return (
    <>
      <td>
        <span className="name">{name}</span> <span className="muted">{namespace}</span>
      </td>
      <td data-title="Chart">{chart ? <code>{`${chart} ${version}`}</code> : <span className="muted">cannot be read</span>}</td>
      <td data-title="App">{appVersion && <code>{appVersion}</code>}</td>
      <td data-title="Status">
        <Status tone={status === 'deployed' ? 'active' : status === 'failed' ? 'bad' : 'warn'}>{status}</Status>
      </td>
      <td className="wraps" data-title="Clusters">
        <Some
          of={row.map(({ cluster, revision }) => (
            <span key={cluster} className="chip">
              {cluster} <span className="muted">rev. {revision}</span>
            </span>
          ))}
        />
      </td>
      <td data-title="Updated">{latest && `${age(latest)} ago`}</td>
    </>
  );
}

const layout: Layout<Release> = {
  noun: 'release',
  itemsOf: ({ releases = [] }) =>
    releases.toSorted(
      (a, b) =>
        byNumber(a.namespace, b.namespace) ||
        byNumber(a.name, b.name) ||
        byNumber(a.version, b.version) ||
        byNumber(a.cluster, b.cluster),
    ),
  fields: ['cluster', 'namespace', 'name', 'revision', 'status', 'chart', 'version', 'appVersion', 'updated'],
  shared: ['namespace', 'name', 'chart', 'version', 'appVersion', 'status'],
  titles: ['Release', 'Chart', 'App version', 'Status', 'Clusters', 'Last updated'],
  Cells,
};

export const Releases = () => <Report name="releases" survey={useSurvey({ releases: {} })} layout={layout} />;
