import { useMutation } from '@tanstack/react-query';
import { useRef, useState, type ReactNode } from 'react';
import { client } from '../api/client';
import { ApiError } from '../api/http';
import type { Ref } from '../api/object';
import { report } from '../app/Outcomes';
import { concise } from '../lib/format';
import { Dialog } from '../parts/Dialog';
import { Lines, Notice } from '../parts/Notice';

interface Props {
  of: Ref;
  verb: string;
  danger?: boolean;
  wide?: boolean;
  /** Makes the change, and returns its warnings. */
  run: () => Promise<string[]>;
  onClose: () => void;
  /** Follows a change that was made, if the dialog is still there. */
  onDone?: () => void;
  children: ReactNode;
}

addEventListener('beforeunload', (event) => client.isMutating({ mutationKey: ['write'] }) > 0 && event.preventDefault());

/** What to tell of a write that has failed. */
export function whyFailed(error: Error): string[] {
  if (!(error instanceof ApiError)) return [error.message];
  const doubt = [0, 502, 504].includes(error.code) ? ['The change may have been made all the same.'] : [];
  return [concise(error.message), ...doubt, ...error.warnings];
}

/** Asks before a change. The same name is in many clusters, so the user types which one is meant. */
export function Confirm({ of: { kind, name, cluster }, verb, danger, wide, run, onClose, onDone = onClose, children }: Props) {
  const title = `${verb} ${kind.kind} ${name} in ${cluster}`;
  const [typed, setTyped] = useState('');
  // The dialog cannot be closed during the write, but Back takes it away with its view.
  const form = useRef<HTMLFormElement>(null);
  const { mutate, isPending, error } = useMutation({
    mutationKey: ['write'],
    mutationFn: run,
    onSuccess: (warnings) => {
      void client.invalidateQueries({ queryKey: ['object'] });
      if (warnings.length > 0) report(`${title}: done, with a warning.`, 'warn', warnings);
      else if (!form.current) report(`${title}: done.`, 'idle', []);
      if (form.current) onDone();
    },
    onError: (error) => {
      // A confirmation is for one attempt. After a conflict the next one is another change, which a held key must not send.
      setTyped('');
      if (!form.current) report(`${title}: failed.`, 'bad', whyFailed(error));
    },
  });
  return (
    <Dialog title={title} wide={wide} busy={isPending} onClose={onClose}>
      <form
        ref={form}
        onSubmit={(event) => {
          event.preventDefault();
          mutate();
        }}
      >
        {children}
        {error && (
          <Notice tone="bad">
            <Lines of={whyFailed(error)} />
          </Notice>
        )}
        <label>
          <span>
            Type <strong>{cluster}</strong> to confirm
          </span>
          <input value={typed} autoComplete="off" spellCheck={false} onChange={({ target }) => setTyped(target.value)} />
        </label>
        <div className="actions">
          <span className="muted" role="status">
            {isPending && `Waiting for ${cluster}…`}
          </span>
          <button type="button" disabled={isPending} onClick={onClose}>
            Cancel
          </button>
          <button className={danger ? 'danger' : 'primary'} disabled={typed.trim() !== cluster || isPending}>
            {verb} in {cluster}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
