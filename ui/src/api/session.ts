/** The scope that the dashboard was started for. */
export const scope = document.documentElement.dataset.scope!;

/** What a style sheet that a script writes must carry. */
export const styleNonce = document.querySelector<HTMLMetaElement>('meta[property=csp-nonce]')!.nonce!;

/** The half of the session that is no cookie. It is read each time, since another tab may have signed in since. */
export const sessionKey = () => localStorage.getItem('key') ?? '';

/** Trades the token in the address, if there is one, for a session. A used link leaves the session as it was. */
export async function signInFromLink(): Promise<boolean> {
  const token = new URLSearchParams(location.hash.slice(1)).get('link');
  if (!token) return false;
  history.replaceState(null, '', location.pathname + location.search);
  const reply = await fetch('/session', { method: 'POST', body: token }).catch(() => undefined);
  if (reply?.ok) localStorage.setItem('key', await reply.text());
  return !!reply?.ok;
}
