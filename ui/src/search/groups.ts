import type { Group, Json, QuerySpec } from '../api/types';
import { isExpression, parseQuestion } from '../lib/question';

export function grouping(group: string): QuerySpec {
  return isExpression(group)
    ? { groupBy: ['value'], columns: [{ name: 'value', expression: group }] }
    : { groupBy: group.split(/\s*,\s*/) };
}

const standardKeys = new Map([
  ['cluster', 'cluster'],
  ['kind', 'object.kind'],
  ['namespace', "object.metadata.?namespace.orValue('')"],
  ['name', 'object.metadata.name'],
  ['created', 'object.metadata.creationTimestamp'],
]);

// In a key, quantities, times and durations have all become text.
const quantity = /^[\d.]+([numkMGTPE]|[KMGTPE]i)?$/;
const timeOrDuration = /^\d{4}-\d\d-\d\dT|^-?\d[\d.hm]*[mµn]?s$/;

/** CEL for an expression that gives a value, or a list that has it. */
function gives(expression: string, value: Json): string | undefined {
  if (value === null || typeof value === 'object' || timeOrDuration.test(String(value))) return undefined;
  const literal = JSON.stringify(value);
  const test =
    typeof value === 'string' && quantity.test(value) ? `v == ${literal} || v == quantity(${literal})` : `v == ${literal}`;
  return `[dyn(${expression})].exists(g, (type(g) == list ? g : [g]).exists(v, ${test}))`;
}

/** The search for one group's objects, or undefined if no expression picks exactly those. Cells are the kinds' own. */
export function questionOf({ key }: Group, q: string, group: string, cells: string[]): string | undefined {
  const tests = Object.entries(key).map(([name, value]) => {
    if (isExpression(group)) return gives(group, value);
    const standard = standardKeys.get(name);
    if (standard) return `${standard} == ${JSON.stringify(value)}`;
    const cell = JSON.stringify(
      cells.includes(name) ? name : (cells.find((cell) => cell.toLowerCase() === name.toLowerCase()) ?? name),
    );
    return value === null ? undefined : `${cell} in cells && cells[${cell}] == ${JSON.stringify(value)}`;
  });
  if (tests.includes(undefined)) return undefined;
  const { text, where } = parseQuestion(q);
  return `${text} where ${[...(where ? [`(${where})`] : []), ...tests].join(' && ')}`.trim();
}
