import { CircleCheck, CircleHelp, Download, RefreshCw } from 'lucide-react';
import { useMemo, type ReactNode } from 'react';
import { moment } from '../api/moment';
import type { QueryStatus } from '../api/types';
import { useAddress } from '../app/address';
import { besidesUnchecked, isWhole } from '../lib/coverage';
import { byteOrderMark, csvLine } from '../lib/csv';
import { download } from '../lib/download';
import { count, plural, text } from '../lib/format';
import { groupBy } from '../lib/group';
import { clock } from '../lib/time';
import { ClusterFilter, NamespaceFilter, TextFilter } from '../parts/Filters';
import { Gaps, Notice } from '../parts/Notice';
import { Pager, pageSize, usePage } from '../parts/Pager';
import { Empty, namespaceHint, Pending } from '../parts/States';
import { Table } from '../parts/Table';
import { Unchecked } from '../parts/Unchecked';
import type { Survey } from './survey';

/** How a page of the inventory reads its answer. An item is of one cluster, and a row has the items that agree. */
export interface Layout<T> {
  /** What a row is, in the singular. */
  noun: string;
  /** The items, in the order of their rows. */
  itemsOf: (status: QueryStatus) => T[];
  /** The fields that an export has, and that the filter looks at. */
  fields: (keyof T & string)[];
  /** The fields that the items of a row have in common. */
  shared: (keyof T)[];
  titles: string[];
  Cells: (props: { row: [T, ...T[]] }) => ReactNode;
}

interface Props<T> {
  /** Names the export. */
  name: string;
  survey: Survey;
  layout: Layout<T>;
  /** The filters that only this page has. */
  filters?: ReactNode;
  /** What comes before the table. */
  children?: ReactNode;
}

/** One page of the inventory: its filters, what was not looked at, its table and its export. */
export function Report<T>({ name, survey, layout, filters, children }: Props<T>) {
  const { status, error, at, isAsking, askAgain } = survey;
  const { noun, itemsOf, fields, shared, titles, Cells } = layout;
  const [{ q = '', namespace }] = useAddress();
  const valuesOf = (item: T, keys: (keyof T)[]) => keys.map((key) => item[key] as string | number | undefined);
  const all = useMemo(() => (status ? itemsOf(status) : []), [status, layout]);
  const [items, rows] = useMemo(() => {
    const words = q.toLowerCase().match(/\S+/g) ?? [];
    const has = (item: T, word: string) => valuesOf(item, fields).some((value) => text(value).toLowerCase().includes(word));
    const items = all.filter((item) => words.every((word) => has(item, word)));
    return [items, [...groupBy(items, (item) => JSON.stringify(valuesOf(item, shared)))]] as const;
  }, [all, q]);
  const page = Math.min(usePage(), Math.max(0, Math.ceil(rows.length / pageSize) - 1));
  const received = (status?.groups ?? status?.findings ?? status?.releases)?.length ?? 0;
  const isCut = !!status && status.total > received;
  const hasAll = isWhole(status) && !isCut && !error;

  // The file's name says what the page says above the table, since the file is passed on without it.
  const save = () =>
    download(`${name}${hasAll ? '' : '-partial'}.csv`, 'text/csv', [
      byteOrderMark,
      csvLine(fields),
      ...items.map((item) => csvLine(valuesOf(item, fields))),
    ]);

  return (
    <>
      <div className="toolbar">
        <TextFilter main name="q" label="Filter" placeholder={`Filter ${noun}s`} />
        <ClusterFilter />
        <NamespaceFilter />
        {filters}
        <div className="actions">
          {!moment && (
            <button disabled={isAsking} title="Ask again" onClick={askAgain}>
              <RefreshCw /> {status ? `As of ${clock(at)}` : 'Ask again'}
            </button>
          )}
          <button disabled={items.length === 0} onClick={save}>
            <Download /> Export CSV
          </button>
        </div>
      </div>
      <Gaps of={status && besidesUnchecked(status)} error={error} />
      <Unchecked title="Not checked." of={status?.unchecked} />
      {isCut && (
        <Notice
          tone="warn"
          title={`Only the first ${count(received)} of ${count(status.total)} are shown, filtered and exported.`}
        >
          Pick a cluster or a namespace for the rest.
        </Notice>
      )}
      {!status ? (
        <Pending error={error} hint={namespace ? undefined : namespaceHint} />
      ) : (
        <div className="page" tabIndex={0} role="region" aria-label="Inventory">
          {children}
          {rows.length > 0 ? (
            <>
              <Table stacks label={`${noun}s`} titles={titles}>
                {rows.slice(page * pageSize, (page + 1) * pageSize).map(([key, row]) => (
                  <tr key={key}>
                    <Cells row={row as [T, ...T[]]} />
                  </tr>
                ))}
              </Table>
              <Pager page={page} total={rows.length}>
                {plural(rows.length, noun)}. The export has a line for each cluster.
              </Pager>
            </>
          ) : all.length > 0 ? (
            <Empty title={`No ${noun} matches`} />
          ) : hasAll ? (
            <Empty icon={CircleCheck} title={`No ${noun}s`} />
          ) : (
            <Empty icon={CircleHelp} title={`No ${noun}s in what could be read`} />
          )}
        </div>
      )}
    </>
  );
}
