import { Boxes } from 'lucide-react';
import { codeOf } from '../api/http';
import { useMembers } from '../api/members';
import { moment } from '../api/moment';
import type { Member } from '../api/types';
import { useAddress, useNamespace } from '../app/address';
import { distinct, plural } from '../lib/format';
import { withLocalTimes } from '../lib/time';
import { ClusterFilter, NamespaceFilter } from '../parts/Filters';
import { Heading } from '../parts/Heading';
import { Empty, Pending, shown } from '../parts/States';
import { staleMembers, useAnswers, type Answers } from './answers';
import type { Cluster } from './arrange';
import { Clusters, Tally } from './Clusters';
import { checking, connectionOf, healthOf, stalenessOf } from './health';
import { Problems } from './Problems';
import { Shortfalls } from './Shortfalls';

function clusterOf(
  name: string,
  member: Member | undefined,
  { problems }: Answers,
  staleness?: string,
  namespace?: string,
): Cluster {
  // A Member has no past. Its labels still serve to find and group the clusters.
  const present = moment ? undefined : member;
  const connection = present && connectionOf(present);
  const health = problems.loading ? checking : healthOf(name, connection, problems.error ? undefined : problems.status);
  return {
    name,
    health: namespace && health.tone === 'good' ? { ...health, label: `Healthy in ${namespace}` } : health,
    labels: member?.metadata.labels ?? {},
    connection,
    version: present?.status.kubernetesVersion,
    staleness: staleness ? withLocalTimes(staleness) : present && stalenessOf(present),
  };
}

export function FleetView() {
  const [{ cluster }] = useAddress();
  const namespace = useNamespace();
  const query = useMembers();
  const members = shown(query);
  const answers = useAnswers(cluster, namespace);
  const all = Object.values(answers);

  // Someone who may not list the members still learns their names from a query.
  const asked = distinct(all.flatMap(({ status }) => status?.members?.map(({ name }) => name) ?? []));
  const byName = new Map(members?.map((member) => [member.metadata.name, member]));
  const stale = staleMembers(all);
  const clusters = (members ? [...byName.keys()] : codeOf(query.error) === 403 ? asked : undefined)
    ?.filter((name) => !cluster || name === cluster)
    .map((name) => clusterOf(name, byName.get(name), answers, stale.get(name)?.message, namespace));
  return (
    <>
      <Heading title="Fleet" note={clusters && plural(clusters.length, 'cluster') + (namespace ? `, only ${namespace}` : '')}>
        {clusters && !answers.problems.loading && <Tally clusters={clusters} />}
      </Heading>
      <div className="toolbar">
        <ClusterFilter />
        <NamespaceFilter />
      </div>
      {!clusters ? (
        <Pending error={query.error} />
      ) : members?.length === 0 ? (
        <Empty icon={Boxes} title="This scope has no members">
          A cluster appears here as soon as it joins.
        </Empty>
      ) : (
        <>
          <Shortfalls of={all} />
          <div className="page">
            <Problems answer={answers.problems} />
            <Clusters clusters={clusters} answers={answers} />
          </div>
        </>
      )}
    </>
  );
}
