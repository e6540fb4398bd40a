import type { QueryStatus } from '../api/types';

/** The parts of an answer that say in what ways it is not the whole truth. */
export type Caveats = Pick<QueryStatus, 'members' | 'kinds' | 'warnings' | 'unevaluated'>;

/** Whether an answer has looked at all that was asked for. The server calls one about no cluster complete. */
export const isWhole = (status: QueryStatus | undefined) => !!status?.complete && !!status.members?.length;

/** A warning for each namespace that was asked about and that no cluster has, which is all that tells a typo from a clean one. */
export const namespaceWarnings = (status: QueryStatus | undefined) =>
  status?.unknownNamespaces?.map((name) => `no cluster has the namespace "${name}"`) ?? [];

/** Whether a warning says that a member is stale, now or at a past time. Only its wording tells. */
export const isStaleness = (warning: string, cluster: string) =>
  warning.startsWith(`the data of cluster ${cluster} is `) || warning.startsWith(`cluster ${cluster} may be shown as it was at `);

/**
 * The members whose objects in an answer are not current, each with how old those are. A member has one state, though it may lack
 * one kind and be stale in the others. A warning then tells of the latter.
 */
export const staleIn = ({ members = [], warnings = [] }: Caveats) =>
  members.flatMap((member): typeof members => {
    if (member.state === 'Stale') return [member];
    const message = warnings.find((warning) => isStaleness(warning, member.name));
    return message ? [{ name: member.name, state: 'Stale', message }] : [];
  });

/** What is left to say beside an answer's list of what is unchecked, which says it better than its states and warnings do. */
export const besidesUnchecked = (status: QueryStatus): Caveats =>
  status.unchecked ? { members: staleIn(status), warnings: namespaceWarnings(status) } : status;
