import type { Change } from '../api/types';

/** Why the server is sure to refuse a revert of a change, or undefined if a preview is worth asking for. */
export function whyNotUndone({ kind, type, fields, reconstructed }: Change): string | undefined {
  if (kind === 'Secret') return 'No revert: a Secret’s values are never recorded';
  if (reconstructed && !fields?.length) return 'No revert: this was not recorded';
  // A change of status alone is a controller's report, and the start of a deletion cannot be taken back.
  const isOwn = fields?.some(({ path }) => !/^(status|metadata\.deletion)/.test(path));
  return type === 'Updated' && !isOwn ? 'Nothing to revert' : undefined;
}
