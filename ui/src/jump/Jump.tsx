import { Search } from 'lucide-react';
import { useLayoutEffect, useState } from 'react';
import { Palette } from './Palette';

const isApple = /Mac|iPhone|iPad/.test(navigator.userAgent);

/** The button and the key that open the box which jumps anywhere. */
export function Jump({ onJump }: { onJump: () => void }) {
  const [open, setOpen] = useState(false);
  // The key is listened for before the button that names it is painted.
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key?.toLowerCase() !== 'k' || !(event.ctrlKey || event.metaKey) || event.altKey || event.shiftKey) return;
      // A shell or an editor that has a use for the key has taken it. A confirmation is not to be left half way.
      if (event.defaultPrevented || document.querySelector('dialog[open]:not(:has(.palette))')) return;
      event.preventDefault();
      setOpen((open) => !open);
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
  return (
    <>
      <button className="jump" aria-label="Jump to" aria-keyshortcuts="Control+K Meta+K" onClick={() => setOpen(true)}>
        <Search /> <span>Jump to…</span> <kbd aria-hidden>{isApple ? '⌘K' : 'Ctrl K'}</kbd>
      </button>
      {open && <Palette onClose={() => setOpen(false)} onJump={onJump} />}
    </>
  );
}
