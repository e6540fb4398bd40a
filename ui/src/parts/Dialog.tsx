import { X } from 'lucide-react';
import { useId, useLayoutEffect, useRef, type ReactNode } from 'react';

interface Props {
  title: string;
  wide?: boolean;
  /** Keeps the user from closing it. */
  busy?: boolean;
  onClose: () => void;
  children: ReactNode;
}

/** A modal dialog, which is open for as long as it is mounted. */
export function Dialog({ title, wide, busy, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    const element = dialog.current!;
    element.showModal();
    element.querySelector('input')?.focus();
    return () => element.close(); // which gives the focus back
  }, []);
  return (
    <dialog
      ref={dialog}
      className={wide ? 'wide' : undefined}
      aria-labelledby={heading}
      onCancel={(event) => (busy ? event.preventDefault() : onClose())}
      // A browser lets a page refuse only the first Escape.
      onClose={() => dialog.current?.showModal()}
    >
      <div className="dialog-head">
        <h2 id={heading}>{title}</h2>
        <button className="quiet" aria-label="Close" disabled={busy} onClick={onClose}>
          <X />
        </button>
      </div>
      {children}
    </dialog>
  );
}
