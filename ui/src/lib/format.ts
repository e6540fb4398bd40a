import { now } from '../api/moment';
import type { Json } from '../api/types';

export const count = (n: number) => n.toLocaleString('en-US');

export const plural = (n: number, noun: string) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export const distinct = <T>(items: T[]) => [...new Set(items)];

/** Orders names so that m2 comes before m10. */
export const byNumber = new Intl.Collator('en', { numeric: true }).compare;

export function text(value: Json | undefined): string {
  if (value === null || value === undefined) return '';
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}

/** The API's messages start in lower case. */
export const sentence = (message = '') => message.charAt(0).toUpperCase() + message.slice(1);

export function age(time: string): string {
  const seconds = Math.max(0, (now() - Date.parse(time)) / 1000);
  const units = [
    ['d', 86_400],
    ['h', 3600],
    ['m', 60],
  ] as const;
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ['s', 1];
  return Math.floor(seconds / size) + unit;
}

const decimalPowers: Record<string, number> = { n: -3, u: -2, m: -1, k: 1, M: 2, G: 3, T: 4, P: 5, E: 6 };

/** The value of a Kubernetes quantity, such as 250m or 16Gi. */
export function quantity(value: Json | undefined): number {
  const [, number, prefix, binary] = /^(.*?)(?:([numkKMGTPE])(i)?)?$/.exec(text(value))!;
  if (!prefix) return Number(number);
  return Number(number) * (binary ? 1024 ** ('KMGTPE'.indexOf(prefix) + 1) : 1000 ** decimalPowers[prefix]!);
}

export const rounded = (n: number) => n.toLocaleString('en-US', { maximumFractionDigits: n < 10 ? 2 : n < 100 ? 1 : 0 });

export const runningUnready = 'Running, not ready';

/** A row's status. kubectl calls a pod Running though it takes no traffic, and leaves that to its other cells. */
export function stateOf(status: Json | undefined, cells: Record<string, Json> = {}): string {
  const fallsShort = (cell: Json | undefined) => /^(\d+)\/(?!\1$)\d+$/.test(text(cell));
  return status === 'Running' && [cells.Ready, cells['Readiness Gates']].some(fallsShort) ? runningUnready : text(status);
}

export type Tone = 'good' | 'warn' | 'bad' | 'idle';

export const toneOfSeverity = { critical: 'bad', warning: 'warn', info: 'idle' } as const;

/**
 * A status word is never green, which is kept for what the server has judged. A pod on a dead node still says Running, and a node
 * with a full disk still says Ready.
 */
export type WordTone = Exclude<Tone, 'good'> | 'active';

/** How worrying a status is, by the words that Kubernetes and common operators use. */
export function toneOf(status: string): WordTone {
  if (/Err|BackOff|Fail|OOM|Evicted|NotReady|Unknown|Lost|Degraded|Invalid|Exceeded|ExitCode|Signal|Cannot|OutOf/.test(status))
    return 'bad';
  if (/Pending|Creating|Init|Terminating|Disabled|Gated|Warning|Progressing|Unready|not ready/.test(status)) return 'warn';
  return /^(Running|Ready|Active|Bound|Available|Healthy|Normal)$/.test(status) ? 'active' : 'idle';
}

/** A refusal without the long values that it quotes. One of a patch quotes the whole object, ahead of the reason. */
export const concise = (message: string) =>
  message
    .replace(/^ ?"" is invalid: patch: /, '')
    .replace(/Invalid value: (?:"(?:[^"\\]|\\.)*"|[\w.]*\{.*?\}): /g, (value) => (value.length > 200 ? '' : value));
