import { keepPreviousData, useQueries } from '@tanstack/react-query';
import { useAsk } from '../api/client';
import { collectionPath, useKinds, type Kind } from '../api/kinds';
import { useLive } from '../api/live';
import { moment } from '../api/moment';
import { byName, fleetQuery, within } from '../api/query';
import type { QuerySpec, QueryStatus, Row } from '../api/types';
import { longAgo } from '../changes/questions';
import { distinct } from '../lib/format';
import { groupBy } from '../lib/group';
import { shown } from '../parts/States';
import configMapNames from './configmaps.cel?raw';
import { labelsOf, type Answer } from './copies';
import { selects, unionOf, type Selector } from './selector';

/** The objects of one kind, namespace and name, in whichever clusters have one. */
export interface Workload {
  kind: Kind;
  namespace: string;
  name: string;
}

const topic = 'workload';
const mostPods = 5000;
/** As many as the server looks at for a problem's last change. */
const mostConfigMaps = 20;

const columns = {
  images: 'images(object)',
  labels: 'object.metadata.?labels.orValue({})',
  selector: 'object.spec.?selector.orValue({})',
  configMaps: configMapNames,
  containers: `(object.status.?initContainerStatuses.orValue([]) + object.status.?containerStatuses.orValue([])).map(c, {
    'name': dyn(c.name), 'restarts': dyn(c.restartCount), 'ready': dyn(c.ready), 'running': dyn(c.?state.?running.hasValue()),
    'ended': dyn(c.?state.?terminated.hasValue()), 'hasPrevious': dyn(c.?lastState.?terminated.hasValue()),
    'succeeded': dyn(c.?state.?terminated.?exitCode.orValue(-1) == 0)})`,
};
const withColumns = (...names: (keyof typeof columns)[]) => names.map((name) => ({ name, expression: columns[name] }));

/** Without a spec, nothing is asked. With keepLast, the last answer stands while that of a changed spec is on its way. */
function useAnswer(spec: QuerySpec | undefined, { keepLast = false } = {}): Answer {
  const placeholderData = keepLast ? keepPreviousData : undefined;
  const query = useAsk<QueryStatus>({ ...fleetQuery(topic, spec ?? {}), enabled: !!spec, placeholderData });
  return spec ? { status: shown(query), error: query.error } : { error: null };
}

const named = ({ kind, namespace, name }: Workload): QuerySpec => ({
  kinds: [kind.id],
  ...within('', namespace),
  fieldSelector: byName(name),
});

const holding = (rows: Row[]) => ({ clusters: { clusterNames: rows.map(({ cluster }) => cluster) } });

/** The workload's copies. A change to one of them, or to a pod beside them, refreshes all of the page's answers. */
export function useCopies(workload: Workload): Answer {
  const copies = useAnswer({
    ...named(workload),
    columns: withColumns('images', 'labels', 'selector', 'configMaps'),
    limit: 10_000,
  });
  const pods = useKinds().data?.get('pods');
  useLive(topic, copies.status && collectionPath(workload.kind, workload.namespace), byName(workload.name));
  useLive(topic, copies.status && pods && collectionPath(pods, workload.namespace), '', 2000);
  return copies;
}

/** The pods that each copy's own selector picks. A CronJob has none, and its Jobs stand in for it. */
export function usePods({ kind, namespace, name }: Workload, copies: Row[]) {
  const place = { ...within('', namespace), ...holding(copies) };
  const viaJobs = kind.id === 'cronjobs.batch' && copies.length > 0;
  const where = `object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'CronJob' && o.name == ${JSON.stringify(name)})`;
  const jobs = useAnswer(
    viaJobs ? { kinds: ['jobs.batch'], ...place, where, columns: withColumns('selector'), limit: 10_000 } : undefined,
    { keepLast: true },
  );
  const owners = viaJobs ? (jobs.status?.rows ?? []) : copies;
  const selectorOf = (owner: Row) => (owner.columns?.selector ?? {}) as Selector;
  const pods = useAnswer(
    owners.length > 0
      ? {
          kinds: ['pods'],
          ...place,
          labelSelector: unionOf(owners.map(selectorOf)),
          columns: withColumns('images', 'labels', 'containers'),
          limit: mostPods,
        }
      : undefined,
    // A new Job or cluster changes the spec, and must not close the logs that are being read.
    { keepLast: true },
  );
  const ownersIn = groupBy(owners, ({ cluster }) => cluster);
  const found = (pods.status?.rows ?? []).filter((pod) =>
    ownersIn.get(pod.cluster)?.some((owner) => selects(selectorOf(owner), labelsOf(pod))),
  );
  const { status, error } = viaJobs && (owners.length === 0 || jobs.error) ? jobs : pods;
  return { pods: found, status, error, cut: isCut(pods.status) || isCut(jobs.status) };
}

const isCut = (status?: QueryStatus) => !!status && status.total > (status.rows?.length ?? 0);

/** The changes to the ConfigMaps that each copy uses, by cluster. Those change a workload as much as its own fields do. */
export function useConfigChanges({ namespace }: Workload, copies: Row[]) {
  const usedBy = (copy?: Row) => (copy?.columns?.configMaps ?? []) as string[];
  const names = distinct(copies.flatMap(usedBy)).sort();
  const place = { ...within('', namespace), ...holding(copies) };
  const answers = useQueries({
    queries: names
      .slice(0, mostConfigMaps)
      .map((name) =>
        fleetQuery(topic, { kinds: ['configmaps'], ...place, changes: { name, since: longAgo, until: moment }, limit: 1000 }),
      ),
  });
  const copyIn = new Map(copies.map((copy) => [copy.cluster, copy]));
  const changes = answers
    .flatMap(({ data }) => data?.changes ?? [])
    .filter(({ cluster, name }) => usedBy(copyIn.get(cluster)).includes(name));
  return {
    byCluster: groupBy(changes, ({ cluster }) => cluster),
    isPartial: names.length > mostConfigMaps || answers.some(({ error, data }) => error || data?.continue),
  };
}

/** What the server says of the copies: their problems, how they differ, and what was done to them. */
export function useJudgements(workload: Workload, copies: Row[], baseline?: string) {
  const { kind, namespace, name } = workload;
  // Problems cannot be asked for by name, so the labels that all copies have keep the answer short.
  const labelSelector = Object.entries(copies[0] ? labelsOf(copies[0]) : {})
    .filter(([key, value]) => copies.every((copy) => labelsOf(copy)[key] === value))
    .map((label) => label.join('='))
    .join();
  const exists = copies.length > 0;
  const place = within('', namespace);
  return {
    problems: useAnswer(exists ? { problems: {}, ...place, ...holding(copies), labelSelector, limit: 10_000 } : undefined),
    drift: useAnswer(exists ? { ...named(workload), drift: { baseline, includeEqual: true } } : undefined),
    changes: useAnswer({ kinds: [kind.id], ...place, changes: { name, since: longAgo, until: moment }, limit: 2000 }),
  };
}
