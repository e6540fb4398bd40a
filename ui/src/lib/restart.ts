interface WorkloadSpec {
  paused?: boolean;
  updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } };
}

/** What a change of a workload's template does to its pods. */
export function effectOfRestart({ paused, updateStrategy }: WorkloadSpec): string {
  if (paused) return 'It is paused, so no pod would be replaced.';
  if (updateStrategy?.type === 'OnDelete') return 'Its update strategy is OnDelete, so no pod is replaced until you delete it.';
  const partition = updateStrategy?.rollingUpdate?.partition;
  return partition ? `Only its pods from number ${partition} on are replaced.` : 'Its pods are replaced, as by a rollout.';
}
