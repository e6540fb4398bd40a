import { useQuery } from '@tanstack/react-query';
import { lazy, Suspense } from 'react';
import { Link } from 'wouter';
import { codeOf } from '../api/http';
import { collectionPath } from '../api/kinds';
import { useLive } from '../api/live';
import { getObject, qualifiedName, useMay, type Ref } from '../api/object';
import { byName } from '../api/query';
import type { KubeObject } from '../api/types';
import { browseUrl, objectUrl } from '../app/address';
import { Copies } from '../drift/Copies';
import { Notice } from '../parts/Notice';
import { Empty, Loading, Pending, shown } from '../parts/States';
import { Actions } from './Actions';
import { Events } from './Events';
import { Graph } from './Graph';
import { Overview } from './Overview';
import { Logs } from './pod/Logs';

const Yaml = lazy(() => import('./edit/Yaml'));
const Shell = lazy(() => import('./pod/Shell'));

export interface TabProps {
  of: Ref;
  object: KubeObject;
}

export function ObjectView({ of, tab }: { of: Ref; tab: string }) {
  const { cluster, kind, namespace, name } = of;
  const query = useQuery({
    queryKey: ['object', cluster, kind.id, namespace, name],
    queryFn: ({ signal }) => getObject(of, signal),
  });
  useLive('object', query.data && collectionPath(kind, namespace), byName(qualifiedName(of)));
  // An object that has been deleted stays on the page, and so do its logs and an edit of it.
  const gone = codeOf(query.error) === 404;
  const { object, warnings = [] } = (gone ? query.data : shown(query)) ?? {};

  const mayReadLogs = useMay(of, 'get', 'log');
  // A WebSocket is a get, and from Kubernetes 1.35 on it needs create as well.
  const mayExec = [useMay(of, 'get', 'exec'), useMay(of, 'create', 'exec')].every(Boolean);
  const tabs = {
    '': 'Overview',
    yaml: 'YAML',
    events: 'Events',
    related: 'Related',
    clusters: 'Other clusters',
    logs: mayReadLogs && 'Logs',
    shell: mayExec && 'Shell',
  };

  return (
    <>
      <div className="heading">
        <title>{`${qualifiedName(of)} · Fleetlens`}</title>
        <nav className="crumbs" aria-label="Place">
          <Link href={browseUrl(kind.id)}>{kind.title}</Link>
          {namespace && <Link href={browseUrl(kind.id, { namespace })}>{namespace}</Link>}
        </nav>
        <h1>{name}</h1>
        <Link className="chip" href={browseUrl(kind.id, { cluster })}>
          {cluster}
        </Link>
        {object && !gone && <Actions of={of} object={object} />}
      </div>
      <nav className="tabs" aria-label="Parts of the object">
        {Object.entries(tabs).map(
          ([id, label]) =>
            label && (
              <Link key={id} href={objectUrl(kind.id, of, id)} aria-current={id === tab ? 'page' : undefined}>
                {label}
              </Link>
            ),
        )}
      </nav>
      {gone && object && <Notice tone="warn" title={`This ${kind.kind} has been deleted.`} />}
      {warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      {object ? (
        <Suspense fallback={<Loading />}>
          <Tab tab={tab} of={of} object={object} />
        </Suspense>
      ) : (
        <Pending error={query.error} />
      )}
    </>
  );
}

function Tab({ tab, ...props }: TabProps & { tab: string }) {
  const { cluster, ...named } = props.of;
  const isPod = named.kind.id === 'pods';
  if (tab === '') return <Overview {...props} />;
  if (tab === 'yaml') return <Yaml {...props} />;
  if (tab === 'events') return <Events {...props} />;
  if (tab === 'related') return <Graph {...props} />;
  if (tab === 'logs' && isPod) return <Logs {...props} />;
  if (tab === 'shell' && isPod) return <Shell {...props} />;
  if (tab !== 'clusters') return <Empty title="There is no such page" />;
  return (
    <div className="page">
      <Copies topic="object" {...named} baseline={cluster} />
    </div>
  );
}
