import { CircleCheck, CircleHelp } from 'lucide-react';
import type { Problem } from '../api/types';
import { age, count, distinct, plural } from '../lib/format';
import { ObjectLink } from '../parts/ObjectLink';
import { Empty, Pending } from '../parts/States';
import { Status } from '../parts/Status';
import type { Answer } from './answers';
import { faultsOf, type Fault } from './faults';

/** How many of a fault's objects unfold. */
const maxListed = 50;

const keyOf = ({ cluster, apiVersion, kind, namespace, name }: Problem) => [cluster, apiVersion, kind, namespace, name].join('/');

function FaultRow({ fault: { roots, effects } }: { fault: Fault }) {
  const [first] = roots;
  const since = roots.map((root) => root.since).sort()[0]!;
  const kinds = distinct(effects.map(({ kind }) => kind)).sort();
  return (
    <tr>
      <td>
        <Status tone={first.severity === 'critical' ? 'bad' : 'warn'}>{first.reason}</Status>
      </td>
      <td>
        <ObjectLink to={first} />
      </td>
      <td>{first.kind}</td>
      <td>{first.namespace}</td>
      <td>
        {roots.map((root) => (
          <span key={root.cluster} className="chip">
            <ObjectLink to={root}>{root.cluster}</ObjectLink>
          </span>
        ))}
      </td>
      <td className="prose">{roots.every(({ message }) => message === first.message) ? first.message : first.cause}</td>
      <td>
        {effects.length > 0 && (
          <details>
            <summary>{kinds.map((kind) => plural(effects.filter((one) => one.kind === kind).length, kind)).join(', ')}</summary>
            {effects.slice(0, maxListed).map((effect) => (
              <p key={keyOf(effect)} title={effect.message}>
                <ObjectLink to={effect} /> <span className="muted">{effect.cluster}</span>
              </p>
            ))}
            {effects.length > maxListed && <p className="muted">and {count(effects.length - maxListed)} more</p>}
          </details>
        )}
      </td>
      <td>{age(since)}</td>
    </tr>
  );
}

/** Shows the server's judgement, as fleetlens problems does. */
export function Problems({ answer: { status, error, loading } }: { answer: Answer }) {
  const faults = faultsOf(status?.problems);
  const shown = status?.problems?.length ?? 0;
  return (
    <section id="broken">
      <h2>
        {status && error ? 'Broken when last checked' : 'Broken now'}{' '}
        <span className="muted">{faults.length > 0 && count(faults.length)}</span>
      </h2>
      {faults.length > 0 ? (
        <div className="card scroll" tabIndex={0} role="region" aria-label="Broken objects">
          <table>
            <thead>
              <tr>
                {['Problem', 'Name', 'Kind', 'Namespace', 'Clusters', 'Cause', 'Affects', 'Since'].map((title) => (
                  <th key={title}>{title}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {faults.map((fault) => (
                <FaultRow key={fault.roots[0].group} fault={fault} />
              ))}
            </tbody>
          </table>
        </div>
      ) : loading ? (
        <Pending error={null} />
      ) : (
        <div className="card">
          {status?.complete && !error ? (
            <Empty icon={CircleCheck} title="Nothing is broken" />
          ) : (
            <Empty icon={CircleHelp} title={status ? 'Nothing to list, but not all was checked' : 'Nothing could be checked'} />
          )}
        </div>
      )}
      {status && status.total > shown && (
        <p className="more muted">
          These are the first {count(shown)} of {count(status.total)} broken objects. fleetlens problems lists more.
        </p>
      )}
    </section>
  );
}
