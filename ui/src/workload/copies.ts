import type { Change, Problem, QueryStatus, Row } from '../api/types';
import { checking, isChecked, notChecked, notFullyChecked, type Health } from '../fleet/health';
import { groupOf } from '../lib/apigroup';
import { text, toneOfSeverity } from '../lib/format';
import type { Labels } from './selector';

/** With a status and an error, the status is from before the error. */
export interface Answer {
  status?: QueryStatus;
  error: Error | null;
}

export const labelsOf = (row: Row) => (row.columns?.labels ?? {}) as Labels;
export const imagesOf = (row: Row) => (row.columns?.images ?? []) as string[];

/** How many of a copy's pods are ready, in the words of whichever cells its kind has. */
export function readinessOf({ cells = {} }: Row): string {
  const [ready, wanted] = [cells.Ready, cells.Desired].map(text);
  if (ready) return wanted ? `${ready}/${wanted}` : ready;
  if ('Completions' in cells) return `${text(cells.Completions)} completed`;
  return 'Active' in cells ? `${text(cells.Active)} active` : '';
}

/** The server's judgement of one copy. */
export function judgementOf(copy: Row, { status, error }: Answer): Health & { problem?: Problem } {
  if (error) return notChecked;
  if (!status) return checking;
  const { problems = [], total } = status;
  // Operators have kinds called Job and StatefulSet too.
  const problem = problems.find(
    (one) => one.cluster === copy.cluster && one.name === copy.name && one.kind === copy.kind && groupOf(one) === groupOf(copy),
  );
  if (problem) return { tone: toneOfSeverity[problem.severity], label: problem.reason, problem };
  return total === problems.length && isChecked(copy.cluster, status) ? { tone: 'good', label: 'No problem' } : notFullyChecked;
}

/** Whether someone did it, as against a change of health alone. */
export const isDeed = ({ type, health, fields }: Change) =>
  type !== 'Updated' || !health || !!fields?.some(({ path }) => !path.startsWith('status'));

/** The clusters that an answer has no copy from. Only of one that is current is it known that there is none. */
export function absencesOf({ members = [], rows = [] }: QueryStatus) {
  const holders = new Set(rows.map(({ cluster }) => cluster));
  const others = members.filter(({ name }) => !holders.has(name));
  const names = (current: boolean) => others.filter(({ state }) => (state === 'Current') === current).map(({ name }) => name);
  return { missing: names(true), unseen: names(false) };
}
