import { Compass, KeyRound } from 'lucide-react';
import { Link, Route, Switch } from 'wouter';
import { codeOf, isSignedOut } from '../api/http';
import { useLive } from '../api/live';
import { membersPath, useMembers } from '../api/members';
import { askedMoment, moment } from '../api/moment';
import { BrowseView } from '../browse/BrowseView';
import { ChangesView } from '../changes/ChangesView';
import { Reverting } from '../changes/Revert';
import { DriftView } from '../drift/DriftView';
import { FleetView } from '../fleet/FleetView';
import { InventoryView } from '../inventory/InventoryView';
import { ObjectView } from '../object/ObjectView';
import { Notice } from '../parts/Notice';
import { Empty } from '../parts/States';
import { WithKind } from '../parts/WithKind';
import { PastBanner, UnreadableMoment } from '../past/PastBanner';
import { SearchView } from '../search/SearchView';
import { NamespaceBanner } from '../session/Account';
import { WorkloadView } from '../workload/WorkloadView';
import { noNamespace } from './address';
import { Boundary } from './Boundary';
import { useOutage } from './connection';
import { Outcomes } from './Outcomes';
import { useShortcuts } from './shortcuts';
import { Sidebar } from './Sidebar';

export function App() {
  const { error } = useMembers();
  // A member that comes, goes or falls behind changes every answer.
  useLive(undefined, codeOf(error) === 403 ? undefined : membersPath);
  useShortcuts();
  const outage = useOutage();

  if (isSignedOut(error)) {
    return (
      <main className="alone">
        <title>Signed out · Fleetlens</title>
        <Empty icon={KeyRound} title="This browser is not signed in">
          Open the latest link that <code>fleetlens</code> printed in your terminal. Each link works once. This page then carries
          on by itself.
        </Empty>
      </main>
    );
  }
  return (
    <div className="app">
      <a className="skip" href="#main">
        Skip to the content
      </a>
      <Sidebar outage={outage?.label} />
      <main id="main" tabIndex={-1}>
        {outage && (
          <Notice tone="bad" title={outage.title}>
            {outage.advice}
          </Notice>
        )}
        <PastBanner />
        <NamespaceBanner />
        <Outcomes />
        <Reverting />
        <Boundary>{askedMoment && !moment ? <UnreadableMoment /> : <Views />}</Boundary>
      </main>
    </div>
  );
}

function Views() {
  return (
    <Switch>
      <Route path="/" component={FleetView} />
      <Route path="/changes" component={ChangesView} />
      <Route path="/search" component={SearchView} />
      <Route path="/drift" component={DriftView} />
      <Route path="/browse/:id">{({ id }) => <WithKind id={id}>{(kind) => <BrowseView key={id} kind={kind} />}</WithKind>}</Route>
      <Route path="/object/:cluster/:id/:namespace/:name/:tab?">
        {({ cluster, id, namespace, name, tab = '' }) => (
          <WithKind id={id}>
            {(kind) => (
              <ObjectView
                key={[cluster, id, namespace, name].join('/')}
                of={{ cluster, kind, namespace: namespace === noNamespace ? '' : namespace, name: decodeURIComponent(name) }}
                tab={tab}
              />
            )}
          </WithKind>
        )}
      </Route>
      <Route path="/workload/:id/:namespace/:name/:tab?">
        {({ id, namespace, name, tab = '' }) => (
          <WithKind id={id}>
            {(kind) => <WorkloadView key={[id, namespace, name].join('/')} workload={{ kind, namespace, name }} tab={tab} />}
          </WithKind>
        )}
      </Route>
      <Route path="/inventory/:tab?">{({ tab = 'images' }) => <InventoryView tab={tab} />}</Route>
      <Route>
        <title>Not found · Fleetlens</title>
        <Empty icon={Compass} title="There is no such page">
          <Link href="/">Go to the fleet</Link>
        </Empty>
      </Route>
    </Switch>
  );
}
