import { useState } from 'react';
import { Link } from 'wouter';
import type { UpgradeVerdict } from '../api/types';
import { useAddress, useNamespace, withQuery } from '../app/address';
import { byNumber, count } from '../lib/format';
import { groupBy } from '../lib/group';

/** The worst come first. */
const tones = { Blocked: 'bad', Unknown: 'idle', Ready: 'good', Done: 'active' } as const;

/** How many are shown until the user asks for all, so that the findings stay within reach. */
const few = 18;

/** Whether each cluster can be upgraded. A tile leads to that cluster's findings. */
export function Verdicts({ of }: { of: UpgradeVerdict[] }) {
  const [values] = useAddress();
  const namespace = useNamespace();
  const [all, showAll] = useState(false);
  const rank = ({ readiness }: UpgradeVerdict) => Object.keys(tones).indexOf(readiness);
  const sorted = of.toSorted((a, b) => rank(a) - rank(b) || byNumber(a.cluster, b.cluster));
  const counts = [...groupBy(sorted, ({ readiness }) => readiness)].map(
    ([word, some]) => `${count(some.length)} ${word.toLowerCase()}`,
  );
  return (
    <section>
      <h2>
        {namespace ? `Verdicts for ${namespace} alone` : 'Verdicts'} <span className="muted">{counts.join(', ')}</span>
      </h2>
      <ul className="small-tiles wide" aria-label="Verdicts">
        {sorted.slice(0, all ? undefined : few).map(({ cluster, readiness, from = 'Unknown version', to }) => (
          <li key={cluster}>
            <Link
              className={`card tinted ${tones[readiness]}`}
              href={withQuery('/inventory/upgrade', { ...values, cluster, page: '' })}
            >
              <span className="name clip">{cluster}</span> <span>{readiness}</span>{' '}
              <span className="muted clip">{to ? `${from} → ${to}` : from}</span>
            </Link>
          </li>
        ))}
      </ul>
      {of.length > few && (
        <p>
          <button className="inline" aria-expanded={all} onClick={() => showAll(!all)}>
            {all ? `Show only the worst ${few}` : `Show all ${count(of.length)}`}
          </button>
        </p>
      )}
    </section>
  );
}
