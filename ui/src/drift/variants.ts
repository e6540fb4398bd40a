import type { Drift } from '../api/types';
import { text } from '../lib/format';

/** The index of a cluster's variant, or -1 if the object is missing or unknown there. */
export const variantOf = (drift: Drift, cluster: string) =>
  drift.variants?.findIndex(({ clusters }) => clusters.includes(cluster)) ?? -1;

export const letterOf = (variant: number) => (variant < 26 ? String.fromCharCode(65 + variant) : String(variant + 1));

/** The fields in which a variant differs from the baseline's. */
export const differences = (drift: Drift, variant: number) =>
  drift.fields?.filter(({ values }) => text([values[0] ?? null]) !== text([values[variant] ?? null])) ?? [];

/** Why the chosen baseline is none for an object, if so. The first variant is then only the most common. */
export function withoutBaseline(drift: Drift, baseline: string | undefined): 'missing' | 'unknown' | undefined {
  if (!baseline || variantOf(drift, baseline) >= 0) return undefined;
  return drift.missing?.includes(baseline) ? 'missing' : 'unknown';
}
