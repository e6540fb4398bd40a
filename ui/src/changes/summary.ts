import type { Change, ChangedField, Json } from '../api/types';
import { distinct, text } from '../lib/format';

// fleetlens changes words a change in the same way. The cases in internal/cli/report/testdata/timeline.json hold both to that.

/** The most characters that a summary has of a value, and of a message. */
const [valueWidth, messageWidth] = [40, 100];

const notSet = '<not set>';

export const authorOf = ({ user, manager }: Change) => user || manager || 'unknown';

/** Orders fields by how little they say about a change. */
const dullness = ({ path }: ChangedField) =>
  path.startsWith('status') ? 3 : path.includes('metadata.') ? 2 : path.endsWith('.image') ? 0 : 1;

const shortPath = (path: string) =>
  path.replace(/^metadata\.|^spec\.(jobTemplate\.spec\.)?(template\.spec\.)?(containers\[[^\]]*\]\.)?/, '');

function clip(whole: string, width: number): string {
  const letters = [...whole];
  return letters.length > width ? `${letters.slice(0, width - 1).join('')}…` : whole;
}

/** The lines in which two texts differ. */
function differingLines(before: string, after: string): string[] {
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
  return (own.flat().length > 0 ? own : spans).map((lines) =>
    lines.length > 0 ? lines.join('\n') || '<empty line>' : '<no line>',
  );
}

/** A field's values, cut down to where they differ. */
function shortValues({ before, after, hidden }: ChangedField): string[] {
  const bare = (value: Json) => (value === null ? notSet : text(value) || '""');
  let values = [before, after].map(bare(before) === bare(after) && !hidden ? (value) => JSON.stringify(value) : bare);
  if (typeof before === 'string' && typeof after === 'string' && (before + after).includes('\n')) {
    values = differingLines(before, after);
  }
  const [was, is] = values.map((value) => [...value]) as [string[], string[]];
  let same = 0;
  while (same < was.length && was[same] === is[same]) same++;
  const skip = same - valueWidth / 2;
  if (skip > 1 && Math.max(was.length, is.length) > valueWidth)
    values = [was, is].map((letters) => `…${letters.slice(skip).join('')}`);
  return values.map((value) => clip(value, valueWidth));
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
  if (lead.path.endsWith('template.metadata.annotations[kubectl.kubernetes.io/restartedAt]') && after !== notSet)
    return `restarted${more}`;
  if (lead.hidden && before === after) return `${shortPath(lead.path)}: changed (hidden)${more}`;
  return `${shortPath(lead.path)}: ${before} → ${after}${more}`;
}

/** What an update's message adds to its health. The end of a reconstructed one, which says what it is known from, is left out. */
function messageOf(changes: Change[]): string {
  const gists = changes.map(({ health = '', message = '' }) =>
    message.slice(message.startsWith(`${health}: `) ? health.length + 2 : 0).replace(/ \(from [^()]*\)$/, ''),
  );
  if (!gists[0] || changes[0]!.type !== 'Updated') return '';
  return (distinct(gists).length > 1 ? 'the first: ' : '') + clip(gists[0], messageWidth);
}

/** Says in a few words what some changes of one group did, and only what is true of them all. */
export function summaryOf(...changes: Change[]): string {
  const { type, health } = changes[0]!;
  const repeats = distinct(changes.map(({ cluster, name }) => `${cluster}/${name}`)).length < changes.length;
  const parts = [
    type !== 'Updated' && type,
    health && (repeats ? `${health} ${changes.length} times` : health),
    fieldsOf(changes) || messageOf(changes),
  ];
  return parts.filter(Boolean).join(', ').replaceAll('\n', ' ⏎ ') || type;
}
