import { codeOf } from '../api/http';
import { besidesUnchecked, namespaceWarnings } from '../lib/coverage';
import { distinct } from '../lib/format';
import { Gaps, Lines, Notice } from '../parts/Notice';
import { Unchecked } from '../parts/Unchecked';
import { staleMembers, type Answer } from './answers';

const titles = (answers: Answer[]) => distinct(answers.map(({ title }) => title)).join(', ');
const messages = (answers: Answer[]) => answers.map(({ error }) => error?.message);

/** Says which of some answers are old, missing or partial. */
export function Shortfalls({ of }: { of: Answer[] }) {
  const old = of.filter(({ error, status }) => error && status);
  const refused = of.filter(({ error }) => codeOf(error) === 403);
  const missing = of.filter(({ error, status }) => error && !status && codeOf(error) !== 403);
  const statuses = of.flatMap(({ status }) => status ?? []);
  const unchecked = statuses.flatMap((status) => status.unchecked ?? []);
  const others = statuses.flatMap((status) => besidesUnchecked(status).members ?? []).filter(({ state }) => state !== 'Stale');
  const since = new Date(Math.min(...old.map(({ at }) => at)));
  return (
    <>
      {old.length > 0 && (
        <Notice tone="warn" title={`Not refreshed since ${since.toLocaleTimeString()}: ${titles(old)}.`}>
          <Lines of={messages(old)} />
        </Notice>
      )}
      {missing.length > 0 && (
        <Notice tone="warn" title={`Missing: ${titles(missing)}.`}>
          <Lines of={messages(missing)} />
        </Notice>
      )}
      <Gaps
        of={{
          members: [...others, ...staleMembers(of).values()],
          kinds: statuses.flatMap(({ kinds = [] }) => kinds),
          warnings: statuses.flatMap(namespaceWarnings),
          unevaluated: statuses.flatMap(({ unevaluated = [] }) => unevaluated),
        }}
      />
      <Unchecked title="Not checked for problems." of={unchecked} />
      {refused.length > 0 && (
        <Notice tone="idle" title={`Not checked: ${titles(refused)}.`}>
          You may not list them.
        </Notice>
      )}
    </>
  );
}
