import { ZoomOut } from 'lucide-react';
import { every, useAsk } from '../api/client';
import { kindOf, useKinds } from '../api/kinds';
import { moment, now } from '../api/moment';
import { fleetQuery, within } from '../api/query';
import type { Problem, QuerySpec } from '../api/types';
import { useAddress } from '../app/address';
import { clock, zoneAt } from '../lib/time';
import { ClusterFilter, KindFilter, NamespaceFilter, TextFilter, ToggleFilter } from '../parts/Filters';
import { Heading } from '../parts/Heading';
import { Notice } from '../parts/Notice';
import { namespaceHint, Pending, shown } from '../parts/States';
import { ChangeList, useLimit } from './ChangeList';
import { Coverage } from './Coverage';
import { Lanes } from './Lanes';
import { zoomedOut } from './period';
import { useTimeline } from './questions';

const lengths = { '15m': '15 minutes', '1h': 'hour', '6h': '6 hours', '1d': 'day', '7d': '7 days' };

export function ChangesView() {
  const [{ cluster, namespace, kind, name, labels, all, since, until }, change] = useAddress();
  const narrowed = { ...within(cluster, namespace), labelSelector: labels };
  const spec: QuerySpec = { ...narrowed, kinds: kind ? [kind] : undefined, limit: useLimit(), changes: { name, all: !!all } };
  const query = useTimeline(spec, { since, until });
  const answer = shown(query);
  const { problems, shortfall } = useProblems(narrowed, kind, name);
  const history = answer?.status.history;

  return (
    <>
      <Heading title="Changes" note={history && `${clock(history.since)} to ${clock(history.until)} ${zoneAt(history.until)}`}>
        <PeriodFilter />
        <button disabled={!answer} onClick={() => change(zoomedOut(answer!.period, now()))}>
          <ZoomOut /> Zoom out
        </button>
      </Heading>
      <div className="toolbar">
        <ClusterFilter />
        <NamespaceFilter />
        <KindFilter first={['', 'All recorded kinds']} />
        <TextFilter name="name" label="Name" placeholder="Exact name" />
        <TextFilter name="labels" label="Label selector" placeholder="Labels: app=web" />
        <ToggleFilter name="all" label="Controllers too" />
      </div>
      {!answer || !history ? (
        <Pending error={query.error} hint={namespace ? undefined : namespaceHint} />
      ) : (
        <>
          <Coverage of={answer.status} error={query.error} />
          {shortfall && (
            <Notice tone="idle" title="Some problems may be missing.">
              {shortfall}
            </Notice>
          )}
          <div className="page timeline" aria-busy={query.isPlaceholderData}>
            <Lanes status={answer.status} width={answer.width} problems={problems} />
            <ChangeList spec={spec} status={answer.status} problems={problems} isOutdated={query.isPlaceholderData} />
          </div>
        </>
      )}
    </>
  );
}

function PeriodFilter() {
  const [{ since = '1h', until }, change] = useAddress();
  const value = !until && since in lengths ? since : '';
  return (
    <select aria-label="Period" value={value} onChange={({ target }) => change({ since: target.value, until: '' })}>
      {!value && <option value="">Zoomed</option>}
      {Object.entries(lengths).map(([length, words]) => (
        <option key={length} value={length}>
          {moment ? `The ${words} before` : `Last ${words}`}
        </option>
      ))}
    </select>
  );
}

/** The roots of the problems that are open at the page's time, of the objects that the timeline is about. */
function useProblems(narrowed: QuerySpec, kind?: string, name?: string): { problems: Problem[]; shortfall?: string } {
  const kinds = useKinds().data;
  const query = useAsk({
    ...fleetQuery('problems', { ...narrowed, problems: {}, limit: 2000 }),
    refetchInterval: every(5000, 10),
  });
  const status = shown(query);
  const isWanted = (problem: Problem) =>
    kind || name ? (!kind || kindOf(kinds, problem)?.id === kind) && (!name || problem.name === name) : !problem.root;
  const isCut = status && status.total > (status.problems?.length ?? 0) && !status.problems?.at(-1)?.root;
  return {
    problems: status?.problems?.filter(isWanted) ?? [],
    shortfall:
      query.error?.message ??
      (isCut
        ? 'there are more than 2,000.'
        : status && !status.complete
          ? 'not all could be checked: Fleet says what.'
          : undefined),
  };
}
