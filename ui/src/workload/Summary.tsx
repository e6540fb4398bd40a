import { Link } from 'wouter';
import { moment } from '../api/moment';
import type { Change, Drift, QueryStatus, Row } from '../api/types';
import { objectUrl, useAddress, withQuery, workloadUrl } from '../app/address';
import { Copies } from '../drift/Copies';
import { DriftCell } from '../drift/Matrix';
import { worstFirst } from '../fleet/health';
import { byNumber, distinct, plural, sentence, text } from '../lib/format';
import { groupBy } from '../lib/group';
import { Dialog } from '../parts/Dialog';
import { ClusterFilter } from '../parts/Filters';
import { LastChange, latestOf } from '../parts/LastChange';
import { Notice } from '../parts/Notice';
import { ObjectLink } from '../parts/ObjectLink';
import { Names } from '../parts/Some';
import { Empty } from '../parts/States';
import { Status } from '../parts/Status';
import { Table } from '../parts/Table';
import { Unchecked } from '../parts/Unchecked';
import { useConfigChanges, useJudgements, usePods, type Workload } from './answers';
import { absencesOf, imagesOf, isDeed, judgementOf, readinessOf } from './copies';
import { Versions } from './Versions';

const subjects = { problems: 'Health', drift: 'Drift', changes: 'The last change' };

/** A workload's versions, and then a row for each cluster that has it, the worst first. */
export function Summary({ workload, copies: status }: { workload: Workload; copies: QueryStatus }) {
  const [{ baseline, member }, change] = useAddress();
  const copies = status.rows ?? [];
  const answers = useJudgements(workload, copies, baseline);
  const running = usePods(workload, copies);
  const config = useConfigChanges(workload, copies);
  const podsIn = groupBy(running.pods, ({ cluster }) => cluster);
  const deedsIn = groupBy(answers.changes.status?.changes?.filter(isDeed) ?? [], ({ cluster }) => cluster);
  const judged = copies
    .map((copy) => ({ copy, health: judgementOf(copy, answers.problems) }))
    .sort(
      (a, b) => worstFirst.indexOf(a.health.tone) - worstFirst.indexOf(b.health.tone) || byNumber(a.copy.cluster, b.copy.cluster),
    );
  const { missing, unseen } = absencesOf(status);
  const deletions = missing
    .flatMap((cluster) => deedsIn.get(cluster)?.slice(0, 1) ?? [])
    .filter(({ type }) => type === 'Deleted');

  return (
    <>
      {Object.entries(subjects).map(([id, subject]) => {
        const { error, status } = answers[id as keyof typeof subjects];
        return (
          error && (
            <Notice key={id} tone="warn" title={`${subject} is ${status ? 'not refreshed' : 'not known'}.`}>
              {error.message}
            </Notice>
          )
        );
      })}
      <Unchecked title="Not checked for problems." of={answers.problems.status?.unchecked} />
      <div className="page" tabIndex={0} role="region" aria-label="Summary">
        {copies.length === 0 ? (
          <Empty title={`No cluster ${unseen.length > 0 ? 'that could be seen ' : ''}has this ${workload.kind.kind}`} />
        ) : (
          <>
            <Versions copies={copies} />
            <section>
              <div className="section-head">
                <h2>In each cluster</h2>
                <div className="actions">
                  <ClusterFilter name="baseline" label="Baseline" none="Drift from the most common" prefix="Drift from " />
                </div>
              </div>
              <Table stacks label="Copies" titles={['Cluster', 'Health', 'Ready', 'Images', 'Drift', 'Last change']}>
                {judged.map(({ copy, health }) => (
                  <CopyRow
                    key={copy.cluster}
                    workload={workload}
                    copy={copy}
                    health={health}
                    pods={podsIn.get(copy.cluster) ?? []}
                    drift={answers.drift.status?.drift?.[0]}
                    lastChange={latestOf([
                      deedsIn.get(copy.cluster)?.[0],
                      health.problem?.lastChange,
                      ...(config.byCluster.get(copy.cluster) ?? []),
                    ])}
                    isStale={!!status.members?.some(({ name, state }) => name === copy.cluster && state !== 'Current')}
                  />
                ))}
              </Table>
              {(running.error || running.cut || running.status?.complete === false) && (
                <p className="muted">
                  Not every pod was seen, so some may run other images than these. {sentence(running.error?.message)}
                </p>
              )}
              {config.isPartial && <p className="muted">Not all changes to its ConfigMaps could be read.</p>}
              {answers.changes.status?.history?.gaps?.some(({ until }) => !until) && (
                <p className="muted">Not all is being recorded, so there may be a later change than the one shown.</p>
              )}
              {answers.changes.status?.continue && (
                <p className="muted">A cluster without a last change has none among the latest that were read.</p>
              )}
            </section>
          </>
        )}
        {missing.length + unseen.length > 0 && (
          <section>
            <h2>Elsewhere</h2>
            {missing.length > 0 && (
              <p>
                Missing in <Names of={missing} />.
              </p>
            )}
            {deletions.map((deletion) => (
              <p key={deletion.id}>
                <LastChange change={deletion} about={{ kind: deletion.kind, name: deletion.name }} />
              </p>
            ))}
            {unseen.length > 0 && (
              <p>
                Could not be seen, and may be there: <Names of={unseen} />.
              </p>
            )}
          </section>
        )}
      </div>
      {member && (
        <Dialog wide title={`How ${workload.name} differs`} onClose={() => change({ member: '' })}>
          <Copies topic="workload" {...workload} baseline={baseline} only={member} />
        </Dialog>
      )}
    </>
  );
}

interface RowProps {
  workload: Workload;
  copy: Row;
  health: ReturnType<typeof judgementOf>;
  pods: Row[];
  drift?: Drift;
  lastChange?: Change;
  isStale: boolean;
}

function CopyRow({ workload, copy, health, pods, drift, lastChange, isStale }: RowProps) {
  const [{ baseline }, change] = useAddress();
  const { cluster } = copy;
  const { message, root } = health.problem ?? {};
  // A rollout that is stuck, or a webhook, leaves pods with images that the template does not have.
  const inPods = pods.filter(({ cells }) => !/^(Completed|Evicted)$/.test(text(cells?.Status))).flatMap(imagesOf);
  const others = distinct(inPods).filter((image) => !imagesOf(copy).includes(image));
  return (
    <tr>
      <td>
        <Link className="chip" href={objectUrl(workload.kind.id, copy)}>
          {cluster}
        </Link>{' '}
        {isStale && <span className="muted">as last seen</span>}
      </td>
      <td className={message ? 'wraps' : undefined}>
        <Status tone={health.tone}>{health.label}</Status>
        {message && <p>{message}</p>}
        {root && (
          <p className="muted">
            Follows from <ObjectLink to={root}>{`${root.kind} ${root.name}`}</ObjectLink>
          </p>
        )}
        {message && !moment && (
          <Link className="link" href={withQuery(workloadUrl(workload.kind.id, workload, 'logs'), { cluster })}>
            What it logged
          </Link>
        )}
      </td>
      <td data-title="Ready">{readinessOf(copy)}</td>
      <td data-title="Images">
        {imagesOf(copy).map((image) => (
          <p key={image}>
            <code>{image}</code>
          </p>
        ))}
        {others.map((image) => (
          <p key={image} className="muted">
            <code>{image}</code> in {plural(inPods.filter((one) => one === image).length, 'pod')}
          </p>
        ))}
      </td>
      <td data-title="Drift">
        {drift && <DriftCell drift={drift} cluster={cluster} baseline={baseline} onClick={() => change({ member: cluster })} />}
      </td>
      <td className="wraps" data-title="Last change">
        {lastChange && <LastChange change={lastChange} about={copy} />}
      </td>
    </tr>
  );
}
