import { CircleCheck, CircleHelp } from 'lucide-react';
import { moment } from '../api/moment';
import type { Problem } from '../api/types';
import { useAddress, useNamespace } from '../app/address';
import { isWhole, staleIn } from '../lib/coverage';
import { age, byNumber, count, distinct, plural, toneOfSeverity } from '../lib/format';
import { groupBy } from '../lib/group';
import { LastChange, latestOf } from '../parts/LastChange';
import { ObjectLink, WorkloadLink } from '../parts/ObjectLink';
import { Some } from '../parts/Some';
import { Loading } from '../parts/States';
import { Status } from '../parts/Status';
import { Table } from '../parts/Table';
import type { Answer } from './answers';
import { faultsOf, type Fault } from './faults';

/** How many faults are shown until the user asks for all, so that the clusters stay within reach. */
const firstFaults = 8;

/** How many of a fault's objects unfold. */
const maxListed = 50;

const keyOf = ({ cluster, apiVersion, kind, namespace, name }: Problem) => [cluster, apiVersion, kind, namespace, name].join('/');

function Effects({ of }: { of: Problem[] }) {
  const kinds = distinct(of.map(({ kind }) => kind)).sort();
  return (
    <details>
      <summary>{kinds.map((kind) => plural(of.filter((one) => one.kind === kind).length, kind)).join(', ')}</summary>
      {of.slice(0, maxListed).map((effect) => (
        <p key={keyOf(effect)} title={effect.message}>
          <ObjectLink to={effect} /> <span className="muted">{effect.cluster}</span>
        </p>
      ))}
      {of.length > maxListed && <p className="muted">and {count(of.length - maxListed)} more</p>}
    </details>
  );
}

function FaultRow({ fault: { roots, effects }, stale }: { fault: Fault; stale: Set<string> }) {
  const [first] = roots;
  const since = roots.map((root) => root.since).sort()[0]!;
  // A root such as a quota has no last change of its own, and what it affects may.
  const change = [roots, effects].map((some) => latestOf(some.map(({ lastChange }) => lastChange))).find(Boolean);
  return (
    <tr>
      <td>
        <WorkloadLink to={first} />
        <p className="muted">{[first.kind, first.namespace].filter(Boolean).join(' · ')}</p>
      </td>
      <td className="prose">
        <Status tone={toneOfSeverity[first.severity]}>
          <strong>{first.reason}</strong>
        </Status>{' '}
        <span className="muted">
          {first.severity}, for {age(since)}
        </span>
        <p>{roots.every(({ message }) => message === first.message) ? first.message : first.cause}</p>
      </td>
      <td className="wraps">
        <Some
          few={4}
          of={roots
            .toSorted((a, b) => byNumber(a.cluster, b.cluster))
            .map((root) => (
              <span key={keyOf(root)} className="chip">
                <ObjectLink to={root}>{root.cluster}</ObjectLink>
                {stale.has(root.cluster) && <span className="muted"> as last seen</span>}
              </span>
            ))}
        />
      </td>
      <td data-title="Affects">{effects.length > 0 && <Effects of={effects} />}</td>
      <td className="wraps" data-title="Last change">
        {change && <LastChange change={change} about={{ ...first, cluster: roots.length > 1 ? undefined : first.cluster }} />}
      </td>
    </tr>
  );
}

const reasonOf = ({ roots }: Fault) => roots[0].reason;

/** Counts the faults by their reason, which shows what many of them have in common. A count is a button that shows only those. */
function Reasons({ of }: { of: Fault[] }) {
  const [{ reason: picked }, change] = useAddress();
  const byReason = groupBy(of, reasonOf);
  if (picked && !byReason.has(picked)) byReason.set(picked, []);
  return (
    <div className="chips" role="group" aria-label="Reasons">
      {[...byReason].map(([reason, faults]) => (
        <button key={reason} aria-pressed={reason === picked} onClick={() => change({ reason: reason === picked ? '' : reason })}>
          <Status tone={toneOfSeverity[faults[0]?.roots[0].severity ?? 'info']}>{reason}</Status>{' '}
          <span className="muted">{count(faults.length)}</span>
        </button>
      ))}
    </div>
  );
}

function NoFaults({ answer: { status, error } }: { answer: Answer }) {
  const [{ cluster }] = useAddress();
  const namespace = useNamespace();
  const place = [namespace, cluster].map((name) => (name ? ` in ${name}` : '')).join('');
  return isWhole(status) && !error ? (
    <p className="card outcome good">
      <CircleCheck /> {`Nothing ${moment ? 'was' : 'is'} broken${place}`}
    </p>
  ) : (
    <p className="card outcome idle">
      <CircleHelp /> {status ? 'Nothing to list, but not all was checked' : 'Nothing could be checked'}
    </p>
  );
}

/** Shows the server's judgement, as fleetlens problems does. */
export function Problems({ answer }: { answer: Answer }) {
  const { status, error, loading } = answer;
  const [{ all, reason }, change] = useAddress();
  const every = faultsOf(status?.problems);
  const faults = every.filter((fault) => !reason || reasonOf(fault) === reason);
  const stale = new Set(staleIn(status ?? {}).map(({ name }) => name));
  const shown = status?.problems?.length ?? 0;
  return (
    <section>
      <h2>
        {moment ? 'Broken then' : status && error ? 'Broken when last checked' : 'Broken now'}{' '}
        <span className="muted">{every.length > 0 && count(every.length)}</span>
      </h2>
      {(every.length > firstFaults || reason) && <Reasons of={every} />}
      {faults.length > 0 ? (
        <Table stacks label="Broken objects" titles={['Object', 'Cause', 'Clusters', 'Affects', 'Last change']}>
          {faults.slice(0, all ? undefined : firstFaults).map((fault) => (
            <FaultRow key={fault.roots[0].group} fault={fault} stale={stale} />
          ))}
        </Table>
      ) : loading ? (
        <Loading />
      ) : (
        every.length === 0 && <NoFaults answer={answer} />
      )}
      {faults.length > firstFaults && (
        <p className="more muted">
          {!all && `These are the first ${firstFaults}, the most severe first.`}
          <button className="inline" onClick={() => change({ all: all ? '' : '1' })}>
            {all ? `Show only the first ${firstFaults}` : `Show all ${count(faults.length)}`}
          </button>
        </p>
      )}
      {status && status.total > shown && (
        <p className="more muted">
          Only the first {count(shown)} of {count(status.total)} broken objects are counted here. Pick a cluster or a namespace
          for the rest.
        </p>
      )}
    </section>
  );
}
