import { keepPreviousData } from '@tanstack/react-query';
import { Inbox } from 'lucide-react';
import { Link } from 'wouter';
import { useAsk } from '../api/client';
import { collectionPath, isEvent, type Kind } from '../api/kinds';
import { useLive } from '../api/live';
import { within } from '../api/query';
import type { QuerySpec } from '../api/types';
import { browseUrl, useAddress } from '../app/address';
import { count } from '../lib/format';
import { eventsWith } from '../lib/question';
import { columnsFor } from '../parts/columns';
import { ExportButton } from '../parts/ExportButton';
import { ClearSort, ClusterFilter, NamespaceFilter, TextFilter, ToggleFilter } from '../parts/Filters';
import { Heading } from '../parts/Heading';
import { Gaps } from '../parts/Notice';
import { PagedTable, pageOf } from '../parts/PagedTable';
import { Empty, namespaceHint, Pending, shown } from '../parts/States';

export function BrowseView({ kind }: { kind: Kind }) {
  const [{ cluster, labels, q, sort, wide, ...rest }] = useAddress();
  const namespace = kind.namespaced ? rest.namespace : undefined;
  const spec: QuerySpec = {
    kinds: [kind.id],
    ...within(cluster, namespace),
    labelSelector: labels,
    ...(isEvent(kind) ? { where: eventsWith(q ?? '') } : { text: q }),
    sort: sort ? [sort] : undefined,
  };
  const query = useAsk({ ...pageOf('browse', spec, 0), placeholderData: keepPreviousData });
  const first = shown(query);
  useLive('browse', first && collectionPath(kind, namespace));

  return (
    <>
      <Heading title={kind.title} note={first && count(first.total)}>
        <ExportButton name={kind.resource} spec={spec} disabled={!first?.total} />
      </Heading>
      <div className="toolbar">
        <TextFilter
          main
          name="q"
          label="Filter"
          placeholder={isEvent(kind) ? 'Filter by reason, message or object' : 'Filter by name, label or image'}
        />
        <ClusterFilter />
        {kind.namespaced && <NamespaceFilter />}
        <TextFilter name="labels" label="Label selector" placeholder="Labels: app=web" />
        <ToggleFilter name="wide" label="More columns" />
        {!first && query.error && <ClearSort />}
      </div>
      <Gaps of={first} error={query.error} />
      {!first ? (
        <Pending error={query.error} hint={kind.namespaced && !namespace ? namespaceHint : undefined} />
      ) : first.total > 0 ? (
        <PagedTable label={kind.title} topic="browse" spec={spec} first={first} columns={columnsFor(first.kinds, !!wide)} />
      ) : cluster || namespace || labels || q ? (
        <Empty title={`No ${kind.title} match`}>
          <Link href={browseUrl(kind.id)}>Clear the filters</Link>
        </Empty>
      ) : (
        <Empty icon={Inbox} title={`No ${kind.title}`}>
          They appear here as soon as a member has any.
        </Empty>
      )}
    </>
  );
}
