import { useQueries } from '@tanstack/react-query';
import { useVirtualizer } from '@tanstack/react-virtual';
import { ArrowDown, ArrowUp } from 'lucide-react';
import { useEffect, useRef, type KeyboardEvent } from 'react';
import { fleetQuery } from '../api/query';
import type { QuerySpec, QueryStatus, Row } from '../api/types';
import { useAddress } from '../app/address';
import { stateOf, text } from '../lib/format';
import { useSettled } from '../lib/settled';
import { show, type Column } from './columns';
import { NotRefreshed } from './Notice';
import { shown } from './States';

const pageSize = 200;
const rowHeight = 34;

export const pageOf = (topic: string, spec: QuerySpec, page: number) =>
  fleetQuery(topic, { ...spec, limit: pageSize, offset: page * pageSize });

interface Props {
  label: string;
  topic: string;
  spec: QuerySpec;
  /** The answer to page 0, which tells how many rows there are. */
  first: QueryStatus;
  columns: Column[];
}

/** Draws only the rows in view, and asks the server only for the pages that hold them. */
export function PagedTable({ label, topic, spec, first, columns }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const rows = useVirtualizer({
    count: first.total,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowHeight,
    overscan: 12,
  });
  const items = rows.getVirtualItems();

  // Dragging the scroll bar passes hundreds of pages, and only the one where it rests is wanted.
  const inView = [...new Set(items.map(({ index }) => Math.floor(index / pageSize)))].filter((page) => page > 0);
  const wanted = useSettled(inView.join(), 80).split(',').map(Number);
  const pages = useQueries({ queries: inView.map((page) => ({ ...pageOf(topic, spec, page), enabled: wanted.includes(page) })) });
  const answers = pages.map((page) => ({ data: shown(page), error: page.error }));
  const pageAt = (index: number) =>
    index < pageSize ? { data: first, error: null } : answers[inView.indexOf(Math.floor(index / pageSize))];

  const question = JSON.stringify(spec);
  // The place is kept in the browser's history, so Back returns to it and a new question starts at the top.
  useEffect(() => void scroller.current?.scrollTo({ top: history.state?.top ?? 0 }), [question]);
  const keepPlace = () => history.replaceState({ top: scroller.current!.scrollTop }, '');

  return (
    <>
      <NotRefreshed error={answers.find(({ data, error }) => data && error)?.error} />
      <div
        ref={scroller}
        className="paged"
        tabIndex={0}
        role="table"
        aria-label={label}
        aria-rowcount={first.total + 1}
        onKeyDown={moveFocus}
        onScrollEnd={keepPlace}
        onClickCapture={keepPlace}
      >
        <div role="rowgroup" style={{ ...layout(columns, first.rows ?? []), height: rows.getTotalSize() + rowHeight }}>
          <div role="row" className="head" aria-rowindex={1}>
            {columns.map((column) => (
              <Header key={column.key} column={column} />
            ))}
          </div>
          {items.map(({ index, start }) => {
            const page = pageAt(index);
            const row = page?.data?.rows?.[index % pageSize];
            return (
              <div key={index} role="row" aria-rowindex={index + 2} style={{ top: start + rowHeight }}>
                {row ? (
                  columns.map((column) => (
                    <div key={column.key} role="cell" title={text(column.value(row))}>
                      {show(column, row)}
                    </div>
                  ))
                ) : (
                  <div role="cell" className="whole">
                    {page?.error?.message ?? <span className="bone" />}
                  </div>
                )}
              </div>
            );
          })}
        </div>
      </div>
    </>
  );
}

function Header({ column: { key, title, reversed } }: { column: Column }) {
  const [{ sort }, change] = useAddress();
  const [up, down] = reversed ? [`-${key}`, key] : [key, `-${key}`];
  const order = sort === up ? 'ascending' : sort === down ? 'descending' : undefined;
  return (
    <div role="columnheader" aria-sort={order}>
      <button onClick={() => change({ sort: !order ? up : order === 'ascending' ? down : '' })}>
        {title} {order && (order === 'ascending' ? <ArrowUp /> : <ArrowDown />)}
      </button>
    </div>
  );
}

/** Sizes the columns by the first page, so that they hold still while the rest scrolls by. */
function layout(columns: Column[], sample: Row[]) {
  const widths = columns.map(({ title, key, value, least = Infinity }) => {
    const longest =
      key === 'created'
        ? 0
        : Math.max(...sample.map((row) => (key === 'Status' ? stateOf(value(row), row.cells) : text(value(row))).length));
    const full = Math.round(46 + 7 * Math.min(Math.max(longest, title.length), title === 'Message' ? 90 : 48));
    return { full, least: Math.min(full, least) };
  });
  return {
    '--columns': widths.map(({ least, full }) => `minmax(${least}px, ${full}fr)`).join(' '),
    minWidth: widths.reduce((sum, { least }) => sum + least, 16),
  };
}

function moveFocus(event: KeyboardEvent<HTMLElement>) {
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const links = [...event.currentTarget.querySelectorAll('a')];
  const at = links.indexOf(event.target as HTMLAnchorElement);
  const top = event.currentTarget.getBoundingClientRect().top + rowHeight;
  const next = at < 0 ? links.find((link) => link.getBoundingClientRect().top >= top) : links[at + step];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: 'nearest' });
}
