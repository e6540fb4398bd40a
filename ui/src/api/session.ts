const served = document.documentElement.dataset;

/** Whether this is a team's dashboard, where people sign in at a provider, and not one person's on loopback. */
export const isShared = served.signIn === 'provider';

/** The scope that the address names, which only a team's dashboard heeds. */
export const askedScope = (isShared && new URLSearchParams(location.search).get('scope')) || undefined;

/** The scope that the page shows. It is fixed while the page is loaded, so that no scope's answer is shown as another's. */
export const scope = askedScope ?? (served.scope || localStorage.getItem('scope') || 'all');

/** What a style sheet that a script writes must carry. */
export const styleNonce = document.querySelector<HTMLMetaElement>('meta[property=csp-nonce]')!.nonce!;

/** Someone who has signed in at the provider. The user and the groups are those that the dashboard impersonates, if it does. */
export interface Person {
  id: string;
  name: string;
  user?: string;
  groups?: string[] | null;
}

/** Whom a team's page shows. That never changes while the page is loaded. */
export let person: Person | undefined;

export const showPerson = (signedIn: Person) => void (person ??= signedIn);

/**
 * What a request needs beside the cookie. A team's page names its person. On loopback it is a secret, which is read each
 * time, since another tab may have signed in since.
 */
export const sessionKey = () => (isShared ? person?.id : localStorage.getItem('key')) ?? '';

/** The window gets this event when a request is refused for want of a session. */
export const signedOutEvent = 'signedout';

/** Trades the token in the address, if there is one, for a session. A used link leaves the session as it was. */
export async function signInFromLink(): Promise<boolean> {
  const token = new URLSearchParams(location.hash.slice(1)).get('link');
  if (!token || isShared) return false;
  history.replaceState(null, '', location.pathname + location.search);
  const reply = await fetch('/session', { method: 'POST', body: token }).catch(() => undefined);
  if (reply?.ok) localStorage.setItem('key', await reply.text());
  return !!reply?.ok;
}
