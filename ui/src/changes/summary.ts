import type { Change, ChangedField, Json } from '../api/types';
import { distinct, text } from '../lib/format';

/** The most characters that a summary has of a value. */
const width = 40;

export const authorOf = ({ user, manager }: Change) => user || manager || 'unknown';

/** Orders fields by how little they say about a change. */
const dullness = ({ path }: ChangedField) =>
  path.startsWith('status') ? 3 : path.includes('metadata.') ? 2 : path.endsWith('.image') ? 0 : 1;

const shortPath = (path: string) =>
  path.replace(/^metadata\.|^spec\.(jobTemplate\.spec\.)?(template\.spec\.)?(containers\[[^\]]*\]\.)?/, '');

/** A field's values, cut down to where they differ. */
function shortValues({ before, after }: ChangedField): string[] {
  const bare = (value: Json) => (value === null ? '<not set>' : text(value) || '""');
  let values = [before, after].map(bare(before) === bare(after) ? (value) => JSON.stringify(value) : bare);
  if (typeof before === 'string' && typeof after === 'string' && (before + after).includes('\n')) {
    const [was, is] = [before.split('\n'), after.split('\n')];
    let [first, tail] = [0, 0];
    while (first < was.length && was[first] === is[first]) first++;
    while (tail < Math.min(was.length, is.length) - first && was.at(-1 - tail) === is.at(-1 - tail)) tail++;
    const spans = [was, is].map((lines) => lines.slice(first, lines.length - tail));
    // The lines between two edits are on both sides, and would crowd out the second. If lines only moved, all are shown.
    const own = spans.map((lines, side) => {
      const others = new Set(spans[1 - side]);
      return lines.filter((line) => !others.has(line));
    });
    values = (own.flat().length > 0 ? own : spans).map((lines) => lines.join(' ⏎ ') || '<no line>');
  }
  const [was, is] = values.map((value) => [...value]) as [string[], string[]];
  let same = 0;
  while (same < was.length && was[same] === is[same]) same++;
  const skip = Math.max(was.length, is.length) > width ? Math.max(0, same - width / 2) : 0;
  return [was, is].map(
    (letters) => (skip ? '…' : '') + letters.slice(skip, skip + width).join('') + (letters.length > skip + width ? '…' : ''),
  );
}

/** Words the most telling field, and counts the others. A change of health says enough about the status. */
function fieldsOf(changes: Change[]): string {
  const { fields, health, moreFields = 0 } = changes[0]!;
  const [lead, ...others] = (fields ?? [])
    .filter(({ path }) => !(health && path.startsWith('status')))
    .sort((a, b) => dullness(a) - dullness(b));
  const inEach = changes.map((change) => change.fields?.find(({ path }) => path === lead?.path));
  if (!lead || inEach.includes(undefined)) return '';
  if (lead.path === 'metadata.deletionTimestamp') return 'Terminating';
  const [before, after] = (['before', 'after'] as const).map((side, i) =>
    distinct(inEach.map((field) => JSON.stringify(field![side]))).length > 1 ? '<various>' : shortValues(lead)[i],
  );
  const more = others.length + moreFields > 0 ? `, +${others.length + moreFields} more` : '';
  if (lead.path.endsWith('annotations[kubectl.kubernetes.io/restartedAt]') && lead.after !== null) return `restarted${more}`;
  if (lead.hidden && text(lead.before) === text(lead.after)) return `${shortPath(lead.path)}: changed (hidden)${more}`;
  return `${shortPath(lead.path)}: ${before} → ${after}${more}`;
}

/** Says in a few words what some changes of one group did, and only what is true of them all. */
export function summaryOf(...changes: Change[]): string {
  const { type, health, message = '' } = changes[0]!;
  const repeats = distinct(changes.map(({ cluster, name }) => `${cluster}/${name}`)).length < changes.length;
  const agreed = type === 'Updated' && changes.every((change) => change.message === message);
  const gist = agreed ? message.replace(/ \(from [^()]*\)$/, '').replace(`${health}: `, '') : '';
  const parts = [
    type !== 'Updated' && type,
    health && (repeats ? `${health} ${changes.length} times` : health),
    fieldsOf(changes) || gist,
  ];
  return parts.filter(Boolean).join(', ') || type;
}
