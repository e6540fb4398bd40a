import { Inbox } from 'lucide-react';
import { Link } from 'wouter';
import { useAsk } from '../api/client';
import { collectionPath, type Kind } from '../api/kinds';
import { useLive } from '../api/live';
import { fleetQuery, within } from '../api/query';
import { browseUrl } from '../app/address';
import { count } from '../lib/format';
import { cell } from '../parts/columns';
import { Gaps, Notice } from '../parts/Notice';
import { RowTable } from '../parts/RowTable';
import { Empty, Pending, shown } from '../parts/States';
import { WithKind } from '../parts/WithKind';
import type { TabProps } from './ObjectView';

const limit = 500;

export function Events(props: TabProps) {
  return <WithKind id="events">{(events) => <EventTable {...props} events={events} />}</WithKind>;
}

function EventTable({ of, object, events }: TabProps & { events: Kind }) {
  // A kubelet writes its node's name where the UID belongs.
  const fieldSelector =
    of.kind.id === 'nodes'
      ? `involvedObject.kind=Node,involvedObject.name=${of.name}`
      : `involvedObject.uid=${object.metadata.uid}`;
  const query = useAsk(
    fleetQuery('events', {
      kinds: ['events'],
      ...within(of.cluster, of.namespace),
      fieldSelector,
      sort: ['Last Seen'],
      limit,
    }),
  );
  const status = shown(query);
  useLive('events', status && collectionPath(events, of.namespace), fieldSelector);
  if (!status) return <Pending error={query.error} />;
  return (
    <>
      <Gaps of={status} error={query.error} />
      {status.total > limit && (
        <Notice tone="warn" title={`Only the latest ${limit} of ${count(status.total)} events are shown.`}>
          <Link href={browseUrl('events', { cluster: of.cluster, namespace: of.namespace, q: of.name })}>Browse them all</Link>
        </Notice>
      )}
      {status.rows?.length ? (
        <div className="page">
          <RowTable
            label="Events"
            rows={status.rows}
            columns={['Last Seen', 'Type', 'Reason', 'Message', 'Source', 'Count'].map(cell)}
          />
        </div>
      ) : (
        <Empty icon={Inbox} title="No events">
          A cluster usually keeps them for an hour.
        </Empty>
      )}
    </>
  );
}
