import type { Json } from '../api/types';

type Fields = { [key: string]: Json };
type Maybe = Json | undefined;

export const isFields = (value: unknown): value is Fields => typeof value === 'object' && value !== null && !Array.isArray(value);

const keysOf = (...all: Fields[]) => [...new Set(all.flatMap(Object.keys))];

// A ConfigMap may have a key named constructor.
const at = (fields: Fields, key: string): Maybe => (Object.hasOwn(fields, key) ? fields[key] : undefined);

function same(a: Maybe, b: Maybe): boolean {
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, i) => same(item, b[i]));
  return isFields(a) && isFields(b) ? keysOf(a, b).every((key) => same(at(a, key), at(b, key))) : a === b;
}

/** The JSON merge patch that turns one value into another. */
export function mergePatch(from: Fields, to: Fields): Fields {
  const changed = keysOf(from, to).filter((key) => !same(at(from, key), at(to, key)));
  return Object.fromEntries(
    changed.map((key) => {
      const [before, after] = [at(from, key), at(to, key)];
      return [key, isFields(before) && isFields(after) ? mergePatch(before, after) : (after ?? null)];
    }),
  );
}

/** A list whose items have distinct names, such as containers, by name. The prefix keeps numeric names in order. */
function byName(list: Maybe): Fields | undefined {
  if (!Array.isArray(list) || !list.every((item) => isFields(item) && typeof item.name === 'string')) return undefined;
  const items = Object.fromEntries(list.map((item) => [`[${(item as Fields).name}]`, item]));
  return Object.keys(items).length === list.length ? items : undefined;
}

/** Whether some pair of names in one order is the other way round in another. */
function reverses(order: string[], other: string[], counts = (_first: string, _second: string) => true): boolean {
  const places = placesOf(other);
  return order.some((first, i) => order.slice(i + 1).some((second) => precedes(places, second, first) && counts(first, second)));
}

const placesOf = (order: string[]) => new Map(order.map((name, i) => [name, i]));

const precedes = (places: Map<string, number>, first: string, second: string) =>
  (places.get(first) ?? Infinity) < (places.get(second) ?? -Infinity);

/**
 * The order of a merged list, which matters for init containers and environment variables. It is theirs, unless I have
 * moved something, with the other side's additions put in. It is a clash if it undoes what either side has arranged.
 */
function mergeOrder(base: string[], mine: string[], theirs: string[]): { order: string[]; clash: boolean } {
  const [leader, follower] = reverses(mine, base) ? [mine, theirs] : [theirs, mine];
  const order = [...leader];
  const followed = placesOf(follower);
  for (const name of follower.filter((name) => !leader.includes(name))) {
    const last = order.findLastIndex((other) => precedes(followed, other, name));
    const next = order.findIndex((other, i) => i > last && followed.has(other));
    order.splice(next < 0 ? order.length : next, 0, name);
  }
  const before = placesOf(base);
  return { order, clash: reverses(follower, order, (first, second) => !precedes(before, first, second)) };
}

/** Applies my changes since base to theirs. Where both changed one field, mine stands, and its path is a clash. */
export function rebase(base: Fields, mine: Fields, theirs: Fields): { merged: Fields; clashes: string[] } {
  const clashes: string[] = [];
  const mergeFields = (base: Fields, mine: Fields, theirs: Fields, path: string): Fields => {
    // The keys keep their order, since the result is shown as a diff against theirs.
    const entries = keysOf(theirs, mine).map((key) => {
      const below = path && !key.startsWith('[') ? `${path}.${key}` : path + key;
      return [key, merge(at(base, key), at(mine, key), at(theirs, key), below)] as const;
    });
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Fields;
  };
  const merge = (base: Maybe, mine: Maybe, theirs: Maybe, path: string): Maybe => {
    if (same(base, mine)) return theirs;
    if (same(base, theirs) || same(mine, theirs)) return mine;
    if (isFields(mine) && isFields(theirs)) return mergeFields(isFields(base) ? base : {}, mine, theirs, path);
    const [myItems, theirItems] = [byName(mine), byName(theirs)];
    if (myItems && theirItems) {
      const baseItems = byName(base) ?? {};
      const items = mergeFields(baseItems, myItems, theirItems, path);
      const kept = (side: Fields) => Object.keys(side).filter((name) => name in items);
      const { order, clash } = mergeOrder(kept(baseItems), kept(myItems), kept(theirItems));
      if (clash) clashes.push(`the order of ${path}`);
      return order.map((name) => items[name]!);
    }
    clashes.push(path);
    return mine;
  };
  return { merged: mergeFields(base, mine, theirs, ''), clashes };
}
