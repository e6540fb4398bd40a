import type { Kind } from '../api/kinds';

/** What someone has typed into the box, read as [KIND/]WORDS[@CLUSTER]. */
export interface Wanted {
  words: string[];
  kind?: Kind;
  cluster?: string;
}

export const namesOf = ({ id, resource, kind, shortNames }: Kind) => [id, resource, kind.toLowerCase(), ...shortNames];

export function parseWanted(input: string, kinds: Kind[]): Wanted {
  const [, typed = '', cluster] = /^(.*?)(?:@(\S*))?$/s.exec(input.trim())!;
  const [, first = '', rest = ''] = /^([^/\s]+)\/(.*)$/s.exec(typed.toLowerCase()) ?? [];
  const kind = kinds.find(({ id }) => id === first) ?? kinds.find((kind) => namesOf(kind).includes(first));
  // A slash that follows no kind may be between a namespace and a name.
  return { words: (kind ? rest : typed.toLowerCase()).match(/[^\s/]+/g) ?? [], kind, cluster: cluster || undefined };
}

/** How far a name is from some words: 0 if it is one of them, 1 if it starts with one, 2 if it has one, and otherwise 3. */
export function distance(name: string, words: string[]): number {
  const lower = name.toLowerCase();
  return Math.min(3, ...words.map((word) => (lower === word ? 0 : lower.startsWith(word) ? 1 : lower.includes(word) ? 2 : 3)));
}
