import { History } from 'lucide-react';
import { Link } from 'wouter';
import { moment } from '../api/moment';
import { browseUrl, useAddress, workloadUrl } from '../app/address';
import { count, plural } from '../lib/format';
import { isWorkload } from '../lib/workloads';
import { Gaps } from '../parts/Notice';
import { Empty, Pending } from '../parts/States';
import { Tabs } from '../parts/Tabs';
import { useCopies, type Workload } from './answers';
import { MergedLogs } from './logs/MergedLogs';
import { Summary } from './Summary';

const tabs = { '': 'Clusters', ...(!moment && { logs: 'Logs' }) };

export function WorkloadView({ workload, tab }: { workload: Workload; tab: string }) {
  const { kind, namespace, name } = workload;
  if (isWorkload(kind)) return <Page workload={workload} tab={tab} />;
  return (
    <Empty title={`${kind.title} have no page across clusters`}>
      <Link href={browseUrl(kind.id, { namespace, q: name })}>Browse them</Link>
    </Empty>
  );
}

function Page({ workload, tab }: { workload: Workload; tab: string }) {
  const { kind, namespace, name } = workload;
  const [{ cluster, container, previous }] = useAddress();
  const { status, error } = useCopies(workload);
  return (
    <>
      <div className="heading">
        <title>{`${name} · Fleetlens`}</title>
        <nav className="crumbs" aria-label="Place">
          <Link href={browseUrl(kind.id)}>{kind.title}</Link>
          <Link href={browseUrl(kind.id, { namespace })}>{namespace}</Link>
        </nav>
        <h1>{name}</h1>
        <span className="muted">
          {status && `in ${count(status.total)} of ${plural(status.members?.length ?? 0, 'cluster')}`}
        </span>
      </div>
      <Tabs label="Parts of the workload" tabs={tabs} current={tab} urlOf={(id) => workloadUrl(kind.id, workload, id)} />
      <Gaps of={status} error={error} />
      {!status ? (
        <Pending error={error} />
      ) : tab === '' ? (
        <Summary workload={workload} copies={status} />
      ) : tab !== 'logs' ? (
        <Empty title="There is no such page" />
      ) : moment ? (
        <Empty icon={History} title="Logs are not recorded">
          They can be read only in the present.
        </Empty>
      ) : (
        <MergedLogs key={[cluster, container, previous].join()} workload={workload} copies={status.rows ?? []} />
      )}
    </>
  );
}
