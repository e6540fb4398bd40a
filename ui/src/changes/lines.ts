import type { Change } from '../api/types';
import { hour } from '../lib/time';

/** One thing that happened: changes of one group, oldest first, such as a rollout to several clusters. */
export type Line = [Change, ...Change[]];

/** A change's time in microseconds. Date drops the last three digits, which the command does not. */
const timeOf = ({ time }: Change) => 1000 * Date.parse(time) + Number(time.slice(-4, -1));

/**
 * Where a line stands in the timeline. A rollout is where it began, so that it is before its effects. A change of health is
 * where it last happened, so that nothing looks recovered that has failed again.
 */
export const placeOf = (line: Line) => (line[0].health ? line.at(-1)! : line[0]).time;

/** Where two rounds of the same change part: at the longest pause after a change of the first. */
function endOfRound(line: Line, first: number): number {
  const pause = (before: number) => timeOf(line[before]!) - timeOf(line[before - 1]!);
  let end = first + 1;
  for (let i = end + 1; i < line.length; i++) if (pause(i) >= pause(end)) end = i;
  return end;
}

/** Gathers changes into the lines that fleetlens changes prints. Both are newest first. */
export function linesOf(changes: Change[]): Line[] {
  const lines: Line[] = [];
  const latest = new Map<string, Line>();
  for (const change of changes.toReversed()) {
    const key = `${change.group || change.id} ${!!change.reconstructed}`;
    const line = latest.get(key);
    let next: Line = [change];
    if (line && timeOf(change) - timeOf(line.at(-1)!) <= 1000 * hour) {
      const repeated = change.health ? -1 : line.findIndex(({ cluster }) => cluster === change.cluster);
      line.push(change);
      if (repeated < 0) continue;
      next = line.splice(endOfRound(line, repeated)) as Line;
    }
    latest.set(key, next);
    lines.push(next);
  }
  return lines.sort((a, b) => placeOf(a).localeCompare(placeOf(b))).reverse();
}
