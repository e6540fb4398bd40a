import { Lock } from 'lucide-react';
import { lazy, Suspense } from 'react';
import { Link } from 'wouter';
import { useAsk } from '../api/client';
import { codeOf } from '../api/http';
import { collectionPath } from '../api/kinds';
import { useLive } from '../api/live';
import { moment } from '../api/moment';
import { getObject, isClusterGone, qualifiedName, useMay, type Ref } from '../api/object';
import { byName } from '../api/query';
import type { KubeObject } from '../api/types';
import { browseUrl, objectUrl, useAddress } from '../app/address';
import { ObjectHistory } from '../changes/ObjectHistory';
import { Copies } from '../drift/Copies';
import { withLocalTimes } from '../lib/time';
import { Notice, NotRefreshed, WarningsAbove } from '../parts/Notice';
import { Empty, Loading, Pending, shown } from '../parts/States';
import { Actions } from './Actions';
import { editUrl, useHasDraft } from './edit/drafts';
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
  const query = useAsk({
    queryKey: ['object', cluster, kind.id, namespace, name],
    queryFn: ({ signal }) => getObject(of, signal),
  });
  useLive('object', query.data && collectionPath(kind, namespace), byName(qualifiedName(of)));
  // An object that has been deleted stays on the page, and so do its logs.
  const gone = codeOf(query.error) === 404;
  const { object, warnings = [] } = (gone ? query.data : shown(query)) ?? {};
  const present = gone ? undefined : object;
  const hasDraft = useHasDraft(of);
  const mayPatch = useMay(of, 'patch');
  const wantsEditor = !!useAddress()[0].edit && tab === 'yaml';
  const editing = wantsEditor && (hasDraft || (!!present && !!mayPatch));

  const mayReadLogs = useMay(of, 'get', 'log');
  // A WebSocket is a get, and from Kubernetes 1.35 on it needs create as well.
  const execRights = [useMay(of, 'get', 'exec'), useMay(of, 'create', 'exec')];
  const mayExec = execRights.includes(false) ? false : execRights.every(Boolean) || undefined;
  const tabs = {
    '': 'Overview',
    yaml: 'YAML',
    events: 'Events',
    history: 'History',
    related: 'Related',
    clusters: 'Clusters',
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
        {present && <Actions of={of} object={present} />}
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
      {gone && (object || editing) && (
        <Notice
          tone="warn"
          title={
            isClusterGone(query.error)
              ? `${cluster} has left the fleet or this scope. The ${kind.kind} may still exist there.`
              : `This ${kind.kind} has been deleted.`
          }
        />
      )}
      {wantsEditor && present && mayPatch === false && !moment && (
        <Notice tone="idle" title={`You may not edit this ${kind.kind}.`} />
      )}
      {!gone && (object || editing) && <NotRefreshed error={query.error} />}
      {hasDraft && !editing && (
        <Notice tone="idle" title="You have an unsaved edit.">
          <Link href={editUrl(of)}>Return to it</Link>
        </Notice>
      )}
      {warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {withLocalTimes(warning)}
        </Notice>
      ))}
      <Suspense fallback={<Loading />}>
        {editing || (object && tab === 'yaml') ? (
          <Yaml of={of} object={editing ? (mayPatch === false ? undefined : present) : object} editing={editing} />
        ) : tab === 'history' ? (
          <ObjectHistory of={of} />
        ) : object ? (
          <WarningsAbove value={warnings}>
            <Tab tab={tab} mayExec={mayExec} of={of} object={object} />
          </WarningsAbove>
        ) : (
          <Pending error={query.error} />
        )}
      </Suspense>
    </>
  );
}

function Tab({ tab, mayExec, ...props }: TabProps & { tab: string; mayExec: boolean | undefined }) {
  const { cluster, ...named } = props.of;
  const isPod = named.kind.id === 'pods';
  if (tab === '') return <Overview {...props} />;
  if (tab === 'events') return <Events {...props} />;
  if (tab === 'related') return <Graph {...props} />;
  if (moment && (tab === 'logs' || tab === 'shell')) return <Empty title="The past has no logs and no shells" />;
  if (tab === 'logs' && isPod) return <Logs {...props} />;
  if (tab === 'shell' && isPod) {
    if (mayExec === undefined) return <Loading />;
    return mayExec ? <Shell {...props} /> : <Empty icon={Lock} title="You may not open a shell here" />;
  }
  if (tab !== 'clusters') return <Empty title="There is no such page" />;
  return (
    <div className="page">
      <Copies topic="object" {...named} baseline={cluster} />
    </div>
  );
}
