import { keepPreviousData } from '@tanstack/react-query';
import { Link } from 'wouter';
import { useAsk } from '../api/client';
import { moment } from '../api/moment';
import type { Ref } from '../api/object';
import { fleetQuery, within } from '../api/query';
import type { QuerySpec } from '../api/types';
import { useAddress, withQuery } from '../app/address';
import { ToggleFilter } from '../parts/Filters';
import { Pending, shown } from '../parts/States';
import { ChangeList, useLimit } from './ChangeList';
import { Coverage } from './Coverage';
import { longAgo, paceUntil } from './questions';

/** All that is known to have happened to the objects of one name, which need not exist any more. */
export function ObjectHistory({ of: { cluster, kind, namespace, name } }: { of: Ref }) {
  const [{ all }] = useAddress();
  const spec: QuerySpec = {
    kinds: [kind.id],
    ...within(cluster, namespace),
    limit: useLimit(),
    changes: { name, all: !!all, since: longAgo, until: moment },
  };
  const query = useAsk({ ...fleetQuery('history', spec), refetchInterval: paceUntil(), placeholderData: keepPreviousData });
  const status = shown(query);
  return (
    <>
      <div className="toolbar">
        <ToggleFilter name="all" label="Controllers too" />
        <div className="actions more">
          <Link href={withQuery('/changes', { kind: kind.id, namespace, name, all, since: '7d' })}>In every cluster</Link>
          {namespace && <Link href={withQuery('/changes', { cluster, namespace })}>All of its namespace</Link>}
        </div>
      </div>
      {status ? (
        <>
          <Coverage of={status} error={query.error} />
          <div className="page timeline" aria-busy={query.isPlaceholderData}>
            <ChangeList spec={spec} status={status} isOutdated={query.isPlaceholderData} />
          </div>
        </>
      ) : (
        <Pending error={query.error} />
      )}
    </>
  );
}
