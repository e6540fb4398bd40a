import { Boxes } from 'lucide-react';
import { codeOf, isPassing } from '../api/http';
import { collectionPath, useKinds } from '../api/kinds';
import { useLive } from '../api/live';
import { healthOf, useMembers } from '../api/members';
import { plural } from '../lib/format';
import { Heading } from '../parts/Heading';
import { Notice } from '../parts/Notice';
import { Empty, Pending } from '../parts/States';
import { Problems } from './Problems';
import { Tile } from './Tile';
import { useTotals } from './totals';

export function FleetView() {
  const { data: members, error } = useMembers();
  const { totalsOf, queries, clusters } = useTotals();
  const kinds = useKinds().data;
  const [pods, nodes] = [kinds?.get('pods'), kinds?.get('nodes')];
  useLive('fleet', queries[0]!.data && pods && collectionPath(pods));
  useLive('fleet', queries[1]!.data && nodes && collectionPath(nodes));

  // Someone who may not list the members still learns their names from a query.
  const names = members?.map(({ metadata }) => metadata.name) ?? (codeOf(error) === 403 ? clusters : undefined);
  const unwell = members?.filter((member) => healthOf(member).tone !== 'good').length;
  const failure = queries.find(({ error }) => error && !isPassing(error) && codeOf(error) !== 403)?.error;
  return (
    <>
      <Heading title="Fleet" note={names && plural(names.length, 'cluster') + (unwell ? `, ${unwell} not healthy` : '')} />
      {failure && (
        <Notice tone="warn" title="Some numbers are missing.">
          {failure.message}
        </Notice>
      )}
      {!names ? (
        <Pending error={error} />
      ) : members?.length === 0 ? (
        <Empty icon={Boxes} title="This scope has no members">
          A cluster appears here as soon as it joins.
        </Empty>
      ) : (
        <div className="page">
          <div className="tiles">
            {names.map((name, i) => (
              <Tile key={name} name={name} member={members?.[i]} totals={totalsOf(name)} />
            ))}
          </div>
          <Problems />
        </div>
      )}
    </>
  );
}
