import type { Member, QueryStatus } from '../api/types';
import { namespaceWarnings } from '../lib/coverage';
import { age, plural, sentence, type Tone } from '../lib/format';

export interface Health {
  tone: Tone;
  label: string;
}

/** How well the server can follow a member. That says nothing of how the cluster itself is doing. */
export interface Connection {
  state: 'connected' | 'catching up' | 'lost';
  label: string;
  message?: string;
}

export function connectionOf({ status }: Member): Connection {
  const [ready, synced] = ['Ready', 'Synced'].map((type) => status.conditions?.find((condition) => condition.type === type));
  if (ready?.status === 'False') return { state: 'lost', label: ready.reason ?? 'Not connected', message: ready.message };
  if (ready?.status !== 'True') return { state: 'catching up', label: 'Connecting', message: ready?.message };
  if (synced?.status !== 'True') return { state: 'catching up', label: synced?.reason ?? 'Syncing', message: synced?.message };
  return status.staleSince ? { state: 'catching up', label: 'Stale' } : { state: 'connected', label: 'Connected' };
}

/** What a Member says of its stalest kind. That is for when no answer on the page has an age for it. */
export function stalenessOf(member: Member): string | undefined {
  const { staleSince } = member.status;
  return staleSince && `Stale for ${age(staleSince)}. ${sentence(connectionOf(member).message)}`;
}

/** Whether an answer about problems has looked at all of a cluster as it is. */
export const isChecked = (cluster: string, { members, unchecked }: QueryStatus) =>
  !!members?.some(({ name, state }) => name === cluster && state === 'Current') &&
  !unchecked?.some(({ clusters }) => clusters.includes(cluster));

export const checking: Health = { tone: 'idle', label: 'Checking…' };
export const notChecked: Health = { tone: 'idle', label: 'Not checked' };
export const notFullyChecked: Health = { tone: 'idle', label: 'Not fully checked' };

/**
 * The server's judgement of a cluster, from the answer about problems if there is a fresh one. The cluster is healthy only if all
 * of it was checked, no problem was cut from the answer, and the connection, where that is known, has held since.
 */
export function healthOf(cluster: string, connection: Connection | undefined, judgement: QueryStatus | undefined): Health {
  if (!judgement) return notChecked;
  if (namespaceWarnings(judgement).length > 0) return { tone: 'idle', label: 'No such namespace' };
  const { problems = [], total } = judgement;
  const roots = problems.filter((problem) => problem.cluster === cluster && !problem.root);
  // The roots come first, so none is missing from an answer that goes on past them.
  const cut = total > problems.length && !problems.at(-1)?.root;
  if (roots.length > 0) {
    const tone = roots.some(({ severity }) => severity === 'critical') ? 'bad' : 'warn';
    return { tone, label: (cut ? 'At least ' : '') + plural(roots.length, 'problem') };
  }
  const isFollowed = !connection || connection.state === 'connected';
  return isFollowed && !cut && isChecked(cluster, judgement) ? { tone: 'good', label: 'Healthy' } : notFullyChecked;
}

export const worstFirst: Tone[] = ['bad', 'warn', 'idle', 'good'];
