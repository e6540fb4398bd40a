import { distinct } from '../lib/format';

export type Labels = Record<string, string>;

interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

/** A workload's spec.selector. That of a ReplicationController is plain labels. */
export type Selector = Labels | { matchLabels?: Labels; matchExpressions?: Requirement[] };

function requirementsOf(selector: Selector): Requirement[] {
  const isPlain = Object.values(selector).every((value) => typeof value === 'string');
  const { matchLabels = {}, matchExpressions = [] } = isPlain
    ? { matchLabels: selector as Labels }
    : (selector as Exclude<Selector, Labels>);
  return [...Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] })), ...matchExpressions];
}

/** An empty selector picks nothing. */
export function selects(selector: Selector, labels: Labels): boolean {
  const requirements = requirementsOf(selector);
  const meets = ({ key, operator, values }: Requirement) =>
    (Object.hasOwn(labels, key) && (!values?.length || values.includes(labels[key]!))) === ['In', 'Exists'].includes(operator);
  return requirements.length > 0 && requirements.every(meets);
}

/** A key with more values than this is only asked to exist, since a query's selector is limited to 16 KiB. */
const mostValues = 50;

/** A label selector that picks at least what any of some selectors does, so that one query serves every cluster. */
export function unionOf(selectors: Selector[]): string {
  const all = selectors.map((selector) => requirementsOf(selector).filter(({ operator }) => operator === 'In'));
  return distinct(all[0]?.map(({ key }) => key) ?? [])
    .flatMap((key) => {
      const inEach = all.map((requirements) => requirements.find((one) => one.key === key)?.values);
      if (inEach.includes(undefined)) return [];
      const values = distinct(inEach.flat()).sort();
      return values.length > mostValues ? key : `${key} in (${values.join()})`;
    })
    .join();
}
