import { useMutation } from '@tanstack/react-query';
import { useState, type ReactNode } from 'react';
import { client } from '../api/client';
import type { Ref } from '../api/object';
import { Dialog } from '../parts/Dialog';
import { Notice } from '../parts/Notice';

interface Props {
  of: Ref;
  verb: string;
  danger?: boolean;
  wide?: boolean;
  run: () => Promise<unknown>;
  onClose: () => void;
  children: ReactNode;
}

/** Asks before a change. The same name is in many clusters, so the user types which one is meant. */
export function Confirm({ of: { kind, name, cluster }, verb, danger, wide, run, onClose, children }: Props) {
  const [typed, setTyped] = useState('');
  const { mutate, isPending, error } = useMutation({
    mutationFn: run,
    onSuccess: () => {
      void client.invalidateQueries({ queryKey: ['object'] });
      onClose();
    },
  });
  return (
    <Dialog title={`${verb} ${kind.kind} ${name} in ${cluster}`} wide={wide} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          mutate();
        }}
      >
        {children}
        {error && <Notice tone="bad">{error.message}</Notice>}
        <label>
          <span>
            Type <strong>{cluster}</strong> to confirm
          </span>
          <input value={typed} autoComplete="off" spellCheck={false} onChange={({ target }) => setTyped(target.value)} />
        </label>
        <div className="actions">
          <button type="button" onClick={onClose}>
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
