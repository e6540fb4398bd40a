import { Info, TriangleAlert } from 'lucide-react';
import { createContext, use, type ReactNode } from 'react';
import { isPassing } from '../api/http';
import { useMembers } from '../api/members';
import type { QueryStatus } from '../api/types';
import { isStaleness, staleIn, type Caveats } from '../lib/coverage';
import { byNumber, distinct, plural, sentence, type Tone } from '../lib/format';
import { withLocalTimes } from '../lib/time';
import { Names } from './Some';

interface Props {
  tone: Tone;
  title?: ReactNode;
  action?: ReactNode;
  children?: ReactNode;
}

export function Notice({ tone, title, action, children }: Props) {
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {tone === 'idle' ? <Info /> : <TriangleAlert />}
      <div>
        {title && <strong>{title}</strong>} {typeof children === 'string' ? sentence(children) : children}
      </div>
      {action}
    </div>
  );
}

/** Messages within a notice. */
export const Lines = ({ of }: { of: (string | undefined)[] }) => <Folded of={distinct(of.filter(Boolean)).map(sentence)} />;

/** Lines within a notice. Of more than two, all but the first unfold. */
export function Folded({ of: [first, ...others] }: { of: ReactNode[] }) {
  const lines = others.map((line, i) => <p key={i}>{line}</p>);
  return (
    <>
      {first}
      {lines.length > 1 ? (
        <details>
          <summary>{lines.length} more</summary>
          {lines}
        </details>
      ) : (
        lines
      )}
    </>
  );
}

/** Says that what is shown is from before a failure, unless the page says so already. */
export function NotRefreshed({ error }: { error?: Error | null }) {
  const disconnected = isPassing(useMembers().error);
  if (!error || disconnected) return null;
  return (
    <Notice tone="warn" title="Not refreshed.">
      {error.message}
    </Notice>
  );
}

const gaps = [
  { state: 'Stale', tone: 'warn', title: 'Stale', ofSeveralKinds: 'Stale' },
  { state: 'LeftOut', tone: 'warn', title: 'Left out', ofSeveralKinds: 'Left out, at least in part' },
  { state: 'Forbidden', tone: 'idle', title: 'No access', ofSeveralKinds: 'Limited access' },
] as const;

type Members = NonNullable<QueryStatus['members']>;

const namesOf = (members: Members) => distinct(members.map(({ name }) => name)).sort(byNumber);

/** Why some members are in one state. If the reasons differ, each says whom it is about. */
function reasonsOf(members: Members) {
  // Staleness names its member.
  if (members[0]?.state === 'Stale') return members.map(({ message = '' }) => withLocalTimes(message));
  const reasons = distinct(members.map(({ message }) => message));
  return reasons.length === 1
    ? reasons
    : reasons.map((reason) => `${reason} (${namesOf(members.filter(({ message }) => message === reason)).join(', ')})`);
}

/** The warnings that stand higher on the page. Each answer has another age for a stale member, so the page gives only the first. */
export const WarningsAbove = createContext<string[]>([]);

/** Says in what ways an answer is not the whole truth. */
export function Gaps({ of, error }: { of?: Caveats; error?: Error | null }) {
  const above = use(WarningsAbove);
  if (!of) return null;
  const known = [...(of.members?.filter(({ state }) => state !== 'Stale') ?? []), ...staleIn(of)];
  // What a warning says of a member is shown with that member's state.
  const others = of.warnings?.filter((warning) => !known.some(({ message }) => message && warning.endsWith(message))) ?? [];
  const all = known.filter(({ name, state }) => state !== 'Stale' || !above.some((warning) => isStaleness(warning, name)));
  // A member that refuses or lacks one of several kinds may well have given the others.
  const isOfSeveralKinds = (of.kinds?.length ?? 0) > 1;
  return (
    <>
      <NotRefreshed error={error} />
      {gaps.map(({ state, tone, title, ofSeveralKinds }) => {
        const members = all.filter((member) => member.state === state);
        return (
          members.length > 0 && (
            <Notice
              key={state}
              tone={tone}
              title={
                <>
                  {isOfSeveralKinds ? ofSeveralKinds : title}: <Names of={namesOf(members)} />.
                </>
              }
            >
              <Lines of={reasonsOf(members)} />
            </Notice>
          )
        );
      })}
      {distinct(others).map((warning) => (
        <Notice key={warning} tone="idle">
          {warning}
        </Notice>
      ))}
      {of.unevaluated?.map(({ objects, message }, i) => (
        <Notice key={i} tone="idle" title={`The expression failed on ${plural(objects, 'object')}.`}>
          {message}
        </Notice>
      ))}
    </>
  );
}
