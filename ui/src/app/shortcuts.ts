import { useLayoutEffect } from 'react';
import { navigate } from 'wouter/use-browser-location';

const places: Record<string, string> = { f: '/', c: '/changes', b: '/browse/pods', s: '/search', d: '/drift', i: '/inventory' };

/** "/" goes to the view's text box, or else to Search. "g" and a letter go to a view. */
export function useShortcuts() {
  // This listens before the first paint, so that no key is lost while the view is still busy.
  useLayoutEffect(() => {
    let previous = '';
    const onKey = (event: KeyboardEvent) => {
      const typing = (event.target as Element).closest('input, select, textarea, [contenteditable], dialog');
      if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
      const place = previous === 'g' && places[event.key];
      previous = event.key;
      if (place) {
        event.preventDefault();
        navigate(place);
      } else if (/^[jk]$/.test(event.key) && !event.defaultPrevented) {
        // The list takes these keys wherever the focus is.
        document
          .querySelector('.paged')
          ?.dispatchEvent(new KeyboardEvent('keydown', { key: event.key, bubbles: true, cancelable: true }));
      } else if (event.key === '/') {
        event.preventDefault();
        const box = document.querySelector<HTMLInputElement>('main input[type=search]');
        if (box) box.select();
        else navigate('/search');
      }
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
}
