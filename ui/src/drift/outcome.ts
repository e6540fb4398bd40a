import type { QueryStatus } from '../api/types';
import { isWhole } from '../lib/coverage';
import { count, plural } from '../lib/format';

/** What to say of an answer without a drifted object. As for fleetlens drift, a comparison takes two clusters that are current. */
export function outcomeOf(status: QueryStatus, kindTitle: string): { title: string; note?: string; isClean?: boolean } {
  const { members = [], matched } = status;
  const current = members.filter(({ state }) => state === 'Current').length;
  if (current < 2) {
    return {
      title: 'Nothing could be compared',
      note: `That takes 2 clusters whose objects are current, and there are ${count(current)} of ${count(members.length)}.`,
    };
  }
  const isClean = isWhole(status);
  if (matched === 0) return { title: `No ${kindTitle} match${isClean ? '' : ' in what could be read'}` };
  return {
    title: isClean ? 'No drift' : 'No drift in what could be compared',
    note: `Compared ${plural(matched, 'object')} across ${plural(current, 'cluster')}.`,
    isClean,
  };
}
