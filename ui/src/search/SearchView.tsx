import { keepPreviousData } from '@tanstack/react-query';
import { useAsk } from '../api/client';
import { collectionPath, useKinds } from '../api/kinds';
import { useLive } from '../api/live';
import { within } from '../api/query';
import type { Group, QuerySpec } from '../api/types';
import { searchUrl, useAddress } from '../app/address';
import { plural } from '../lib/format';
import { parseQuestion } from '../lib/question';
import { columnsFor } from '../parts/columns';
import { ExportButton } from '../parts/ExportButton';
import { ClearSort, ClusterFilter, KindFilter, NamespaceFilter, TextFilter } from '../parts/Filters';
import { Heading } from '../parts/Heading';
import { Gaps } from '../parts/Notice';
import { PagedTable, pageOf } from '../parts/PagedTable';
import { Empty, namespaceHint, Pending, shown } from '../parts/States';
import { BarChart } from './BarChart';
import { Examples } from './Examples';
import { grouping, questionOf } from './groups';
import { mistakeIn, SearchBox } from './SearchBox';
import { Unsearched } from './Unsearched';
import { useCachedWorkloads } from './workloads';

export function SearchView() {
  const [{ q = '', kind, cluster, namespace, group, sort }] = useAddress();
  const { text, where } = parseQuestion(q);
  const spec: QuerySpec = {
    kinds: kind ? [kind] : undefined,
    ...within(cluster, namespace),
    text,
    where,
    ...(group ? grouping(group) : { sort: sort ? [sort] : undefined }),
  };
  const asked = !!(q || kind || cluster || namespace || group);
  const cached = useCachedWorkloads(within(cluster, namespace), asked && !kind);
  const query = useAsk({ ...pageOf('search', spec, 0), enabled: asked && cached, placeholderData: keepPreviousData });
  const first = asked ? shown(query) : undefined;
  const watched = useKinds().data?.get(kind ?? '');
  useLive('search', first && watched && collectionPath(watched, namespace));

  const mistake = mistakeIn(query.error);
  const cells = first?.kinds?.flatMap(({ cells = [] }) => cells.map(({ name }) => name)) ?? [];
  const urlOf = (one: Group) => {
    const question = group && questionOf(one, q, group, cells);
    return question && searchUrl({ q: question, kind, cluster, namespace });
  };
  return (
    <>
      <Heading
        title="Search"
        note={first && plural(first.matched, 'object') + (first.groups ? ` in ${plural(first.total, 'group')}` : '')}
      >
        {group && <ExportButton name="counts" spec={spec} disabled={!first?.total} />}
        <ExportButton name="search" spec={{ ...spec, groupBy: undefined }} disabled={!first?.total} />
      </Heading>
      <SearchBox mistake={mistake} />
      <div className="toolbar">
        <KindFilter first={['', 'All cached kinds']} />
        <ClusterFilter />
        <NamespaceFilter />
        <TextFilter
          name="group"
          label="Group by"
          placeholder="Group by: cell or CEL"
          suggestions={['cluster', 'namespace', 'kind', ...(first?.kinds?.length === 1 ? cells : [])]}
        />
        {!first && query.error && <ClearSort />}
      </div>
      <Gaps of={first} error={query.error} />
      {first && !kind && <Unsearched searched={first.kinds} />}
      {!asked || mistake ? (
        <Examples />
      ) : !first ? (
        <Pending error={query.error} hint={namespace ? undefined : namespaceHint} />
      ) : first.total === 0 ? (
        <Empty title="Nothing matches">Words are looked for in names, namespaces, labels, annotations and images.</Empty>
      ) : first.groups ? (
        <BarChart groups={first.groups} total={first.total} order={spec.groupBy ?? []} urlOf={urlOf} />
      ) : (
        <PagedTable label="Results" topic="search" spec={spec} first={first} columns={columnsFor(first.kinds)} />
      )}
    </>
  );
}
