import { CircleCheck, CircleHelp } from 'lucide-react';
import { useAsk } from '../api/client';
import { collectionPath, type Kind } from '../api/kinds';
import { useLive } from '../api/live';
import { fleetQuery, within } from '../api/query';
import type { QuerySpec, QueryStatus } from '../api/types';
import { useAddress } from '../app/address';
import { count, plural } from '../lib/format';
import { Dialog } from '../parts/Dialog';
import { ClusterFilter, KindFilter, NamespaceFilter, TextFilter, ToggleFilter } from '../parts/Filters';
import { Heading } from '../parts/Heading';
import { Gaps } from '../parts/Notice';
import { Pager, pageSize, usePage } from '../parts/Pager';
import { Empty, namespaceHint, Pending, shown } from '../parts/States';
import { WithKind } from '../parts/WithKind';
import { Copies } from './Copies';
import { Matrix } from './Matrix';
import { outcomeOf } from './outcome';

const defaultKind: [string, string] = ['deployments.apps', 'Deployments'];

export function DriftView() {
  const [{ kind = defaultKind[0] }] = useAddress();
  return (
    <>
      <Heading title="Drift" note="Where the copies of an object differ" />
      <div className="toolbar">
        <TextFilter main name="q" label="Filter" placeholder="Filter by name, label or image" />
        <KindFilter first={defaultKind} />
        <NamespaceFilter />
        <ClusterFilter name="baseline" label="Baseline" none="Against the most common" prefix="Against " />
        <ToggleFilter name="equal" label="Equal ones too" />
      </div>
      <WithKind id={kind}>{(kind) => <Results key={kind.id} kind={kind} />}</WithKind>
    </>
  );
}

function Results({ kind }: { kind: Kind }) {
  const [{ q, namespace, baseline, equal, object, member }, change] = useAddress();
  const index = usePage();
  const spec = { kinds: [kind.id], ...within('', namespace), text: q, drift: { baseline, includeEqual: !!equal } };
  const query = useAsk({
    ...fleetQuery('drift', { ...spec, limit: pageSize, offset: index * pageSize }),
    // The last rows stand while others are on their way. "No drift" does not, and nor do cells made against another baseline.
    placeholderData: (data, last) =>
      data?.total && (last?.queryKey[1] as QuerySpec).drift?.baseline === baseline ? data : undefined,
  });
  const status = shown(query);
  useLive('drift', status && collectionPath(kind, namespace));
  if (!status) return <Pending error={query.error} hint={namespace ? undefined : namespaceHint} />;

  const [name = '', inNamespace = ''] = object?.split('/').reverse() ?? [];
  return (
    <>
      <Gaps of={status} error={query.error} />
      {status.total === 0 ? (
        <NoRows kind={kind} status={status} isFresh={!query.error} />
      ) : (
        <div className="page" aria-busy={query.isPlaceholderData}>
          <Matrix
            kind={kind}
            drift={status.drift ?? []}
            clusters={status.members?.map(({ name }) => name) ?? []}
            baseline={baseline}
            onOpen={(object, member) => change({ object, member })}
          />
          <Pager page={index} total={status.total}>
            {equal ? plural(status.total, 'object') : `${count(status.total)} of ${plural(status.matched, 'object')} drifted`}. In
            a row, clusters with the same letter agree.
          </Pager>
        </div>
      )}
      {object && (
        <Dialog wide title={`${kind.kind} ${object}`} onClose={() => change({ object: '', member: '' })}>
          <Copies topic="drift" kind={kind} namespace={inNamespace} name={name} baseline={baseline} only={member} />
        </Dialog>
      )}
    </>
  );
}

function NoRows({ kind, status, isFresh }: { kind: Kind; status: QueryStatus; isFresh: boolean }) {
  const { title, note, isClean } = outcomeOf(status, kind.title);
  return (
    <Empty icon={isClean && isFresh ? CircleCheck : note ? CircleHelp : undefined} title={title}>
      {note}
    </Empty>
  );
}
