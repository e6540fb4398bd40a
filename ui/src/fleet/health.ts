import type { Member, QueryStatus } from '../api/types';
import { plural, type Tone } from '../lib/format';

export interface Health {
  tone: Tone;
  label: string;
  message?: string;
}

/** What keeps the server from knowing a member as it is now, if anything. */
function connectionTrouble({ status }: Member): Health | undefined {
  const [ready, synced] = ['Ready', 'Synced'].map((type) => status.conditions?.find((condition) => condition.type === type));
  if (ready?.status === 'False') return { tone: 'bad', label: ready.reason ?? 'Not ready', message: ready.message };
  if (ready?.status !== 'True') return { tone: 'warn', label: 'Connecting', message: ready?.message };
  if (synced?.status !== 'True') return { tone: 'warn', label: synced?.reason ?? 'Syncing', message: synced?.message };
  return undefined;
}

/** The server's judgement of a cluster. It is healthy only if all of it was checked, and no problem was cut from the answer. */
function verdict(cluster: string, { problems = [], members, unchecked, total }: QueryStatus): Health {
  const roots = problems.filter((problem) => problem.cluster === cluster && !problem.root);
  // The roots come first, so none is missing from an answer that goes on past them.
  const cut = total > problems.length && !problems.at(-1)?.root;
  if (roots.length > 0) {
    const tone = roots.some(({ severity }) => severity === 'critical') ? 'bad' : 'warn';
    return { tone, label: (cut ? 'At least ' : '') + plural(roots.length, 'problem') };
  }
  const current = members?.some(({ name, state }) => name === cluster && state === 'Current');
  return current && !cut && !unchecked?.some(({ clusters }) => clusters.includes(cluster))
    ? { tone: 'good', label: 'Healthy' }
    : { tone: 'idle', label: 'Not fully checked' };
}

/** Not everyone may see the member. The judgement is the answer about problems, if there is a fresh one. */
export function healthOf(cluster: string, member: Member | undefined, judgement: QueryStatus | undefined): Health {
  return (
    (member && connectionTrouble(member)) ?? (judgement ? verdict(cluster, judgement) : { tone: 'idle', label: 'Not checked' })
  );
}
