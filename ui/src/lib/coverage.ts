import type { QueryStatus } from '../api/types';

/** Whether an answer has looked at all that was asked for. The server calls one about no cluster complete. */
export const isWhole = (status: QueryStatus | undefined) => !!status?.complete && !!status.members?.length;

/** The server's warning that no cluster has the namespace that was asked about, which is all that tells a typo from a clean one. */
export const namespaceWarnings = (status: QueryStatus | undefined) =>
  status?.warnings?.filter((warning) => warning.startsWith('no cluster has the namespace')) ?? [];
