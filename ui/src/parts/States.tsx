import { CircleAlert, CloudOff, Lock, SearchX, type LucideIcon } from 'lucide-react';
import type { ReactNode } from 'react';
import { codeOf, isPassing } from '../api/http';

export function Empty({ icon: Icon = SearchX, title, children }: { icon?: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children && <div>{children}</div>}
    </div>
  );
}

export function Loading() {
  return (
    <div className="loading" role="status" aria-label="Loading">
      {[0, 1, 2, 3, 4].map((line) => (
        <span key={line} className="bone" />
      ))}
    </div>
  );
}

/** The hint is for someone who was refused. */
export function Failure({ error, hint }: { error: Error; hint?: string }) {
  const [icon, title] = describe(error);
  return (
    <div className="grow" role="alert">
      <Empty icon={icon} title={title}>
        <p>{error.message}</p>
        {hint && codeOf(error) === 403 && <p>{hint}</p>}
      </Empty>
    </div>
  );
}

function describe(error: Error): [LucideIcon, string] {
  if (codeOf(error) === 403) return [Lock, 'You may not see this'];
  if (codeOf(error) === 404) return [SearchX, 'Not found'];
  return isPassing(error) ? [CloudOff, 'No answer yet'] : [CircleAlert, 'That did not work'];
}

/** What to show in place of an answer that is not there. */
export function Pending({ error, hint }: { error: Error | null; hint?: string }) {
  return error ? <Failure error={error} hint={hint} /> : <Loading />;
}

/** An answer to show. One from before a failure stands only if the failure may pass. */
export const shown = <T,>({ data, error }: { data: T | undefined; error: Error | null }) =>
  error && !isPassing(error) ? undefined : data;

export const namespaceHint = 'If your rights are for one namespace, type its name above.';
