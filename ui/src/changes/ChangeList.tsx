import { ChevronDown, ChevronRight, CircleHelp, Inbox } from 'lucide-react';
import { memo, useEffect, useRef, type ReactNode } from 'react';
import { useAsk } from '../api/client';
import { moment } from '../api/moment';
import { fleetQuery } from '../api/query';
import type { Change, ObjectRef, Problem, QuerySpec, QueryStatus } from '../api/types';
import { useAddress } from '../app/address';
import { count, distinct, sentence } from '../lib/format';
import { clock } from '../lib/time';
import { Notice } from '../parts/Notice';
import { ObjectLink } from '../parts/ObjectLink';
import { Empty, Loading } from '../parts/States';
import { Status } from '../parts/Status';
import { ChangeDetail } from './ChangeDetail';
import { isKindsNote } from './Coverage';
import { linesOf, placeOf, type Line } from './lines';
import { firstChanges, longAgo, mostChanges } from './questions';
import { authorOf, summaryOf } from './summary';

/** How many changes to ask for. */
export const useLimit = () => (useAddress()[0].more ? mostChanges : firstChanges);

/** A longer list has fixed columns, so that the browser need not lay out the rows that are out of sight. */
const manyRows = 200;

/** The first few of some names, and how many more there are. One more is named, which takes no more room. */
const some = (names: string[], few: number) =>
  names.length > few + 1 ? `${names.slice(0, few).join(', ')} +${count(names.length - few)}` : names.join(', ');

interface Props {
  spec: QuerySpec;
  status: QueryStatus;
  problems?: Problem[];
  /** Set while the status is that of the question before. */
  isOutdated: boolean;
}

/** Changes, newest first, and among them the beginning of each problem that is still open. The URL says which is unfolded. */
export function ChangeList({ spec, status, problems = [], isOutdated }: Props) {
  const [{ id, more }, change] = useAddress();
  const { changes = [], history, complete, warnings } = status;
  const isCut = !!status.continue && changes.length > 0;
  const [since, until] = [isCut ? changes.at(-1)!.time : history!.since, history!.until].map(Date.parse) as [number, number];
  // A problem's time is cut to the second, and must not come out before the change that caused it.
  const began = problems.filter((problem) => Date.parse(problem.since) + 999 >= since && Date.parse(problem.since) <= until);
  const rows = [
    ...linesOf(changes).map((line) => ({
      time: Date.parse(placeOf(line)),
      row: <LineRow key={line[0].id} line={line} when={whenOf(line)} chosen={line.find((one) => one.id === id)} />,
    })),
    ...distinct(began.map(({ group }) => group)).map((group) => {
      const roots = began.filter((problem) => problem.group === group).sort((a, b) => a.since.localeCompare(b.since));
      return { time: Date.parse(roots[0]!.since) + 999, row: <ProblemRow key={group} roots={roots} /> };
    }),
  ].sort((a, b) => b.time - a.time);

  return (
    <section>
      {id && !isOutdated && !changes.some((one) => one.id === id) && <Elsewhere id={id} spec={spec} />}
      {rows.length > 0 && (
        <ol className={`card changes${rows.length > manyRows ? ' long' : ''}`} aria-label="Changes">
          {rows.map(({ row }) => row)}
        </ol>
      )}
      {changes.length === 0 && isOutdated && <Loading />}
      {changes.length === 0 && !isOutdated && (
        <div className="card">
          <Empty
            icon={complete ? Inbox : CircleHelp}
            title={complete ? 'No changes in this time' : 'No changes in what can be seen of this time'}
          >
            {!spec.changes?.all && 'What controllers did, and deletions of what they own, are left out.'}
          </Empty>
        </div>
      )}
      {isCut && (
        <Notice
          tone="warn"
          title={`Only the newest ${count(changes.length)} changes are listed, back to ${clock(since)}.`}
          action={!more && <button onClick={() => change({ more: '1' })}>List up to {count(mostChanges)}</button>}
        >
          For older ones, pick an earlier time or a filter.
        </Notice>
      )}
      <p className="muted">{sentence(warnings?.find(isKindsNote))}</p>
    </section>
  );
}

/** The change that the URL names, if the list does not have it. */
function Elsewhere({ id, spec: { namespaces, kinds } }: { id: string; spec: QuerySpec }) {
  const find = (all: boolean) =>
    fleetQuery('change', { namespaces, kinds, changes: { withIDs: [id], since: longAgo, until: moment, all } });
  // Looking among what controllers did takes much longer.
  const usual = useAsk({ ...find(false), refetchInterval: false });
  const isUnusual = !!usual.data && !usual.data.changes;
  const unusual = useAsk({ ...find(true), refetchInterval: false, enabled: isUnusual });
  const { data, error } = isUnusual ? unusual : usual;
  if (!data && !error) return <Loading />;
  if (!data?.changes?.[0]) {
    return (
      <Notice tone="warn" title="The change that this URL names was not found.">
        {error?.message ?? 'it may be older than the record, or in a cluster or namespace that cannot be read.'}
      </Notice>
    );
  }
  return (
    <>
      <h2>This change is outside the list below, and other clusters may have had it too</h2>
      <ol className="card changes" aria-label="The chosen change">
        <LineRow line={[data.changes[0]]} when={whenOf([data.changes[0]])} chosen={data.changes[0]} />
      </ol>
    </>
  );
}

function Cells({ of, by, children }: { of: ObjectRef[]; by: string; children: ReactNode }) {
  const [first] = of as [ObjectRef];
  const clusters = distinct(of.map(({ cluster }) => cluster)).sort();
  const others = distinct(of.map(({ name }) => name)).length - 1;
  return (
    <>
      <span className="clip" title={clusters.join(', ')}>
        {some(clusters, 2)}
      </span>
      <span className="object">
        <span className="muted">{first.kind}</span> <ObjectLink to={first} />
        {others > 0 && ` +${count(others)}`} <span className="muted">{first.namespace && `in ${first.namespace}`}</span>
      </span>
      <span className="what">{children}</span>
      <span className="clip muted" title={by}>
        {by}
      </span>
    </>
  );
}

const whenOf = (line: Line) => (line.some(({ since }) => since) ? 'by ' : '') + clock(placeOf(line));

interface RowProps {
  line: Line;
  /** The row does not work this out itself, since at midnight it gains a date though the line is the same. */
  when: string;
  /** The change of the line that is unfolded, if any is. */
  chosen?: Change;
}

/** Each refresh makes every line anew, and to draw thousands again would hold up the page. */
const LineRow = memo(Row, (was, is) => JSON.stringify(was) === JSON.stringify(is));

function Toggle({ line, when, chosen }: RowProps) {
  const [, change] = useAddress();
  return (
    <button className="quiet" aria-expanded={!!chosen} onClick={() => change({ id: chosen ? '' : line[0].id })}>
      {chosen ? <ChevronDown /> : <ChevronRight />} {when}
    </button>
  );
}

function Row({ line, when, chosen }: RowProps) {
  const [first] = line;
  const item = useRef<HTMLLIElement>(null);
  useEffect(() => {
    if (!chosen) return;
    const show = () => item.current?.scrollIntoView({ block: 'nearest' });
    show();
    // The rows of a long list get their true heights only once they are in sight, which moves this one.
    requestAnimationFrame(() => requestAnimationFrame(show));
  }, [!!chosen]);
  const summary = summaryOf(...line);
  return (
    <li ref={item}>
      <div className="line">
        <Toggle line={line} when={when} chosen={chosen} />
        <Cells of={line} by={`by ${some(distinct(line.map(authorOf)), 2)}`}>
          {first.health ? <Status tone={first.health === 'Recovered' ? 'good' : 'bad'}>{summary}</Status> : summary}{' '}
          {first.reconstructed && <span className="chip">reconstructed</span>}
        </Cells>
      </div>
      {chosen && <ChangeDetail line={line} change={chosen} />}
    </li>
  );
}

function ProblemRow({ roots }: { roots: Problem[] }) {
  const { since, severity, reason, message, cause } = roots[0]!;
  return (
    <li className={`line began ${severity === 'critical' ? 'bad' : 'warn'}`}>
      <span className="when">{clock(since)}</span>
      <Cells of={roots} by="problem, still open">
        <strong>{reason}.</strong> {sentence(roots.every((root) => root.message === message) ? message : cause)}
      </Cells>
    </li>
  );
}
