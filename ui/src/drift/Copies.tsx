import { Link } from 'wouter';
import { useAsk } from '../api/client';
import type { Kind } from '../api/kinds';
import { byName, fleetQuery, within } from '../api/query';
import type { Drift, Json } from '../api/types';
import { objectUrl } from '../app/address';
import { plural } from '../lib/format';
import { Gaps, Notice } from '../parts/Notice';
import { Names, Some } from '../parts/Some';
import { Empty, Pending, shown } from '../parts/States';
import { differences, letterOf, variantOf, withoutBaseline } from './variants';

interface Props {
  topic: string;
  kind: Kind;
  namespace: string;
  name: string;
  baseline?: string;
  /** Leaves out the variants other than the baseline's and this cluster's, if the two differ. */
  only?: string;
}

/** One object in every member: who agrees, and how the others differ. */
export function Copies({ topic, kind, namespace, name, baseline, only = '' }: Props) {
  const spec = {
    kinds: [kind.id],
    ...within('', namespace),
    fieldSelector: byName(name),
    drift: { baseline, includeEqual: true },
  };
  const query = useAsk(fleetQuery(topic, spec));
  const status = shown(query);
  if (!status) return <Pending error={query.error} />;
  const drift = status.drift?.[0];
  if (!drift) return <Empty title="No current cluster has this object" />;

  const chosen = variantOf(drift, only);
  const lack = withoutBaseline(drift, baseline);
  const links = (clusters: string[]) =>
    clusters.map((cluster) => (
      <Link key={cluster} className="chip" href={objectUrl(kind.id, { cluster, namespace, name })}>
        {cluster}
      </Link>
    ));
  return (
    <div className="copies">
      <Gaps of={status} error={query.error} />
      {lack && (
        <Notice
          tone="warn"
          title={
            lack === 'missing'
              ? `The baseline, ${baseline}, lacks this object.`
              : `The copy in the baseline, ${baseline}, is not known now.`
          }
        >
          The others are compared with A.
        </Notice>
      )}
      {drift.variants?.map(
        ({ clusters }, variant) =>
          (chosen <= 0 || variant === 0 || variant === chosen) && (
            <section key={variant} className="card">
              <h3>
                <b>{letterOf(variant)}</b> <Some of={links(clusters)} few={12} />
                <span className="muted">
                  {variant === 0 ? !lack && 'the baseline' : `differs in ${plural(differences(drift, variant).length, 'field')}`}
                </span>
              </h3>
              <Fields drift={drift} variant={variant} />
            </section>
          ),
      )}
      {drift.missing && (
        <p className="muted">
          Missing in <Names of={drift.missing} />.
        </p>
      )}
      {drift.unknown && (
        <p className="muted">
          Unknown in <Names of={drift.unknown} />.
        </p>
      )}
    </div>
  );
}

const written = (value: Json | undefined) =>
  value === null || value === undefined ? '(not set)' : typeof value === 'string' ? value : JSON.stringify(value, null, 2);

function Fields({ drift, variant }: { drift: Drift; variant: number }) {
  return differences(drift, variant).map(({ path, values }) => (
    <div key={path} className="field">
      <code>{path}</code>
      <del>{written(values[0])}</del>
      <ins>{written(values[variant])}</ins>
    </div>
  ));
}
