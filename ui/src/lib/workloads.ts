/** The kinds that have a page across clusters: those that make pods from a template. */
const workloadKinds = [
  'deployments.apps',
  'statefulsets.apps',
  'daemonsets.apps',
  'replicasets.apps',
  'replicationcontrollers',
  'jobs.batch',
  'cronjobs.batch',
  'rollouts.argoproj.io',
  'deploymentconfigs.apps.openshift.io',
];

export const isWorkload = ({ id }: { id: string }) => workloadKinds.includes(id);
