import { moment } from '../api/moment';
import type { QueryStatus } from '../api/types';
import { byNumber, distinct, plural, sentence } from '../lib/format';
import { Folded, Notice } from './Notice';
import { Names } from './Some';

type Entries = NonNullable<QueryStatus['unchecked']>;

const clustersOf = (entries: Entries) => distinct(entries.flatMap(({ clusters }) => clusters)).sort(byNumber);

const brief = (clusters: string[]) => (clusters.length > 3 ? plural(clusters.length, 'cluster') : clusters.join(', '));

/** How much was not looked at, in a few words. Of several entries, not every cluster lacks every kind. */
function extentOf(entries: Entries): string {
  const whole = clustersOf(entries.filter(({ what }) => !what));
  const partly = clustersOf(entries).filter((cluster) => !whole.includes(cluster));
  const kinds = (entries.length > 1 ? 'up to ' : '') + plural(distinct(entries.flatMap(({ what = [] }) => what)).length, 'kind');
  return [whole.length > 0 && `all of ${brief(whole)}`, partly.length > 0 && `${kinds} in ${brief(partly)}`]
    .filter(Boolean)
    .join('; ');
}

/** Says where a judgement did not look, and why. The past always lacks the kinds that are not recorded, so there it is one line. */
export function Unchecked({ title, of = [] }: { title: string; of: QueryStatus['unchecked'] }) {
  if (of.length === 0) return null;
  const lines = of.map(({ clusters, what = ['everything'], why }) => (
    <>
      In <Names of={clusters} />, <Names of={what} few={moment ? 20 : 4} />: {why}
    </>
  ));
  return moment ? (
    <Notice tone="idle">
      <details>
        <summary>
          <strong>{title}</strong> {sentence(extentOf(of))}.
        </summary>
        {lines.map((line, i) => (
          <p key={i}>{line}</p>
        ))}
      </details>
    </Notice>
  ) : (
    <Notice tone="idle" title={title}>
      <Folded of={lines} />
    </Notice>
  );
}
