import { useAsk } from '../api/client';
import { codeOf } from '../api/http';
import { kindOf, useKinds } from '../api/kinds';
import { fleetQuery, within } from '../api/query';
import { sentence } from '../lib/format';
import { Notice } from '../parts/Notice';
import { ObjectLink } from '../parts/ObjectLink';
import type { TabProps } from './ObjectView';

/** The server's judgement of one object, if it is a problem. */
export function Verdict({ of, object }: TabProps) {
  const kinds = useKinds().data;
  // Problems cannot be asked for by name, so the object's labels keep the answer short.
  const labelSelector = Object.entries(object.metadata.labels ?? {})
    .map((label) => label.join('='))
    .join();
  const { data, error } = useAsk(fleetQuery('object', { problems: {}, ...within(of.cluster, of.namespace), labelSelector }));
  if (error && codeOf(error) !== 403) {
    return (
      <Notice tone="idle" title="Not checked for problems.">
        {error.message}
      </Notice>
    );
  }
  const problem = data?.problems?.find(
    (problem) =>
      problem.name === of.name && (problem.namespace ?? '') === of.namespace && kindOf(kinds, problem)?.id === of.kind.id,
  );
  if (!problem) return null;
  const { severity, reason, message, root } = problem;
  return (
    <Notice tone={severity === 'critical' ? 'bad' : 'warn'} title={`${reason}.`}>
      {sentence(message)}
      {root && (
        <p>
          Part of the problem of <ObjectLink to={root}>{`${root.kind} ${root.name}`}</ObjectLink>
        </p>
      )}
    </Notice>
  );
}
