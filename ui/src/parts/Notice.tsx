import { Info, TriangleAlert } from 'lucide-react';
import type { ReactNode } from 'react';
import type { QueryStatus } from '../api/types';
import { plural, sentence, type Tone } from '../lib/format';

export function Notice({ tone, title, children }: { tone: Tone; title?: string; children?: ReactNode }) {
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {tone === 'idle' ? <Info /> : <TriangleAlert />}
      <div>
        {title && <strong>{title}</strong>} {typeof children === 'string' ? sentence(children) : children}
      </div>
    </div>
  );
}

const gaps = [
  { state: 'Stale', tone: 'warn', title: 'Stale' },
  { state: 'LeftOut', tone: 'warn', title: 'Left out' },
  { state: 'Forbidden', tone: 'idle', title: 'No access' },
] as const;

/** Says in what ways an answer is not the whole truth. */
export function Gaps({ of, error }: { of?: QueryStatus; error?: Error | null }) {
  if (!of) return null;
  const unexplained = of.members?.every(({ state }) => state === 'Current') ?? true;
  return (
    <>
      {error && (
        <Notice tone="warn" title="Not refreshed.">
          {error.message}
        </Notice>
      )}
      {gaps.map(({ state, tone, title }) => {
        const members = of.members?.filter((member) => member.state === state) ?? [];
        return (
          members.length > 0 && (
            <Notice key={state} tone={tone} title={`${title}: ${members.map(({ name }) => name).join(', ')}.`}>
              {members[0]!.message}
            </Notice>
          )
        );
      })}
      {unexplained &&
        of.warnings?.map((warning) => (
          <Notice key={warning} tone="idle">
            {warning}
          </Notice>
        ))}
      {of.unevaluated?.map(({ field, objects, message }) => (
        <Notice key={field} tone="idle" title={`The expression failed on ${plural(objects, 'object')}.`}>
          {message}
        </Notice>
      ))}
    </>
  );
}
