import { Info, TriangleAlert } from 'lucide-react';
import type { ReactNode } from 'react';
import { isPassing } from '../api/http';
import { useMembers } from '../api/members';
import type { QueryStatus } from '../api/types';
import { byNumber, distinct, plural, sentence, type Tone } from '../lib/format';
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
  { state: 'Stale', tone: 'warn', title: 'Stale' },
  { state: 'LeftOut', tone: 'warn', title: 'Left out' },
  { state: 'Forbidden', tone: 'idle', title: 'No access' },
] as const;

type Members = NonNullable<QueryStatus['members']>;

const namesOf = (members: Members) => distinct(members.map(({ name }) => name)).sort(byNumber);

/** Why some members are in one state. If the reasons differ, each says whom it is about. */
function reasonsOf(members: Members) {
  // Staleness names its member, and has another age in each answer.
  if (members[0]?.state === 'Stale') return [...new Map(members.map(({ name, message }) => [name, message])).values()];
  const reasons = distinct(members.map(({ message }) => message));
  return reasons.length === 1
    ? reasons
    : reasons.map((reason) => `${reason} (${namesOf(members.filter(({ message }) => message === reason)).join(', ')})`);
}

/** Says in what ways an answer is not the whole truth. */
export function Gaps({
  of,
  error,
}: {
  of?: Pick<QueryStatus, 'members' | 'kinds' | 'warnings' | 'unevaluated'>;
  error?: Error | null;
}) {
  if (!of) return null;
  // A member has one state, though it may lack one kind and be stale in the others. A warning then tells of the latter.
  const alsoStale = (of.members ?? []).flatMap(({ name, state }): Members => {
    const message = state !== 'Stale' && of.warnings?.find((warning) => warning.startsWith(`the data of cluster ${name} is`));
    return message ? [{ name, state: 'Stale', message }] : [];
  });
  const all = [...(of.members ?? []), ...alsoStale];
  // What a warning says of a member is shown with that member's state.
  const others = of.warnings?.filter((warning) => !all.some(({ message }) => message && warning.endsWith(message))) ?? [];
  // A member that refuses one of several kinds may well have given the others.
  const isOfSeveralKinds = (of.kinds?.length ?? 0) > 1;
  return (
    <>
      <NotRefreshed error={error} />
      {gaps.map(({ state, tone, title }) => {
        const members = all.filter((member) => member.state === state);
        return (
          members.length > 0 && (
            <Notice
              key={state}
              tone={tone}
              title={
                <>
                  {state === 'Forbidden' && isOfSeveralKinds ? 'Limited access' : title}: <Names of={namesOf(members)} />.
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
