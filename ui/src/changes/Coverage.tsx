import type { History, QueryStatus } from '../api/types';
import { withLocalTimes } from '../lib/time';
import { Gaps, Lines, Notice } from '../parts/Notice';

/** The warning that every timeline without a kind has. ChangeList shows it below the changes. */
export const isKindsNote = (warning: string) => warning.startsWith('other kinds are looked at only if');

/**
 * All but the notice's first line may be folded away, so what the record lacks most comes first: a gap that is there from the
 * start of the period, and then the other gaps. The warning about a gap ends with its reason.
 */
function rank(line: string, history: History | undefined): number {
  const gaps = history?.gaps?.filter(({ why }) => line.endsWith(why)) ?? [];
  return gaps.some(({ since }) => since === history?.since) ? 0 : gaps.length > 0 ? 1 : 2;
}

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
          <Lines of={lines.toSorted((a, b) => rank(a, history) - rank(b, history)).map(withLocalTimes)} />
        </Notice>
      )}
    </>
  );
}
