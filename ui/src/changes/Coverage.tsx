import type { QueryStatus } from '../api/types';
import { withLocalTimes } from '../lib/time';
import { Gaps, Lines, Notice } from '../parts/Notice';

/** The warning that every timeline without a kind has. ChangeList shows it below the changes. */
export const isKindsNote = (warning: string) => warning.startsWith('other kinds are looked at only if');

/** All but the notice's first line may be folded away, so what the record lacks most comes first. */
const rank = (line: string) => (/^the history (begins|is missing)/.test(line) ? 0 : line.startsWith('the history') ? 1 : 2);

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
          <Lines of={lines.toSorted((a, b) => rank(a) - rank(b)).map(withLocalTimes)} />
        </Notice>
      )}
    </>
  );
}
