/**
 * The kinds that have a page across clusters: those that the server judges by their pods. It does not so judge a Deployment's
 * ReplicaSet or a custom resource, which could pass for well while its pods crash.
 */
const workloadKinds = [
  'deployments.apps',
  'statefulsets.apps',
  'daemonsets.apps',
  'replicationcontrollers',
  'jobs.batch',
  'cronjobs.batch',
];

export const isWorkload = ({ id }: { id: string }) => workloadKinds.includes(id);
