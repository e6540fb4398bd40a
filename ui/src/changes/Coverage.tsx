import type { QueryStatus } from '../api/types';
import { Gaps, Lines, Notice } from '../parts/Notice';

/** The warning that every timeline without a kind has. ChangeList shows it below the changes. */
export const isKindsNote = (warning: string) => warning.startsWith('other kinds are looked at only if');

/** Says which members and times a list of changes lacks. The server may have many warnings, so they share one notice. */
export function Coverage({ of: { members, kinds, warnings = [], history }, error }: { of: QueryStatus; error: Error | null }) {
  const lines = warnings.filter(
    (line) => !isKindsNote(line) && !members?.some(({ message }) => message && line.endsWith(message)),
  );
  return (
    <>
      <Gaps of={{ members, kinds }} error={error} />
      {lines.length > 0 && (
        <Notice tone="idle" title={history?.gaps?.length ? 'Not all of this time is recorded.' : undefined}>
          <Lines of={lines} />
        </Notice>
      )}
    </>
  );
}
