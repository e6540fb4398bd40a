import { Link } from 'wouter';
import { searchUrl } from '../app/address';

const examples = [
  { title: 'Pods that are not running', kind: 'pods', q: "cells.Status != 'Running'" },
  { title: 'Pods that have restarted', kind: 'pods', q: 'object.status.containerStatuses.exists(c, c.restartCount > 0)' },
  { title: 'Containers without limits', kind: 'pods', q: 'object.spec.containers.exists(c, !has(c.resources.limits))' },
  { title: 'DNS, of any kind, in any cluster', q: 'coredns' },
  { title: 'Which images run, and how often', kind: 'pods', group: 'object.spec.containers.map(c, c.image)' },
  { title: 'Kubelet versions', kind: 'nodes', group: 'cluster, Version' },
];

export function Examples() {
  return (
    <div className="page">
      <section>
        <h2>Try one</h2>
        <div className="card examples">
          {examples.map(({ title, ...values }) => (
            <Link key={title} href={searchUrl(values)}>
              {title} <code className="clip">{values.q ?? `group by ${values.group}`}</code>
            </Link>
          ))}
        </div>
      </section>
      <p className="muted">
        Type words, a CEL expression, or words followed by <code>where</code> and an expression. CEL can use <code>object</code>,{' '}
        <code>cells</code> (the columns that kubectl prints), <code>cluster</code> and <code>now</code>.
      </p>
    </div>
  );
}
