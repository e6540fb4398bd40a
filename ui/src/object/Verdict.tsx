import { useAsk } from '../api/client';
import { codeOf } from '../api/http';
import { kindOf, useKinds } from '../api/kinds';
import { fleetQuery, within } from '../api/query';
import { sentence, toneOf, toneOfSeverity } from '../lib/format';
import { LastChange } from '../parts/LastChange';
import { Notice } from '../parts/Notice';
import { ObjectLink } from '../parts/ObjectLink';
import type { TabProps } from './ObjectView';
import { LastWords } from './pod/LastWords';
import { symptomsOf } from './pod/symptoms';

/** An object's problem, and the latest change to it or to what it follows from. */
function useProblem({ of, object }: TabProps) {
  const kinds = useKinds().data;
  // Problems cannot be asked for by name, so the object's labels keep the answer short.
  const labelSelector = Object.entries(object.metadata.labels ?? {})
    .map((label) => label.join('='))
    .join();
  // An empty list keeps a person's chosen namespace from hiding the problem of an object that is in none.
  const namespaces = of.namespace ? [of.namespace] : [];
  const { data, error } = useAsk(fleetQuery('object', { problems: {}, ...within(of.cluster), namespaces, labelSelector }));
  const problems = error ? [] : (data?.problems ?? []);
  const problem = problems.find(
    (problem) =>
      problem.name === of.name && (problem.namespace ?? '') === of.namespace && kindOf(kinds, problem)?.id === of.kind.id,
  );
  const root = problems.find(({ group, root }) => group === problem?.group && !root);
  return { problem, lastChange: problem?.lastChange ?? root?.lastChange, error };
}

/**
 * Why an object is failing: the server's judgement and, for a pod, what its own status and log say. That part needs no query,
 * so it is there at once, and for someone who may only get the pod.
 */
export function Verdict({ of, object }: TabProps) {
  const { problem, lastChange, error } = useProblem({ of, object });
  const symptoms = of.kind.id === 'pods' ? symptomsOf(object, !!problem) : [];
  const reason = problem?.reason ?? symptoms[0]?.reason;
  const isExplained = symptoms.some((symptom) => symptom.reason === reason && symptom.details.length > 0);
  return (
    <>
      {reason && (
        <section className="verdict" aria-label="What is wrong">
          <Notice
            tone={problem ? toneOfSeverity[problem.severity] : toneOf(reason) === 'idle' ? 'idle' : 'warn'}
            title={`${reason}.`}
          >
            {!isExplained && sentence(problem?.message)}
            {symptoms.map(({ details, log }, i) => (
              <div key={i}>
                {details.map((line) => (
                  <p key={line}>{line}</p>
                ))}
                {log && <LastWords of={of} object={object} log={log} />}
              </div>
            ))}
            {problem?.root && (
              <p>
                Part of the problem of <ObjectLink to={problem.root}>{`${problem.root.kind} ${problem.root.name}`}</ObjectLink>
              </p>
            )}
            {lastChange && (
              <p>
                Last change: <LastChange change={lastChange} about={problem!} />
              </p>
            )}
          </Notice>
        </section>
      )}
      {error && codeOf(error) !== 403 && (
        <Notice tone="idle" title="Not checked for problems.">
          {error.message}
        </Notice>
      )}
    </>
  );
}
