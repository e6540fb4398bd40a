import { client } from '../api/client';
import { codeOf, isSignedOut, request } from '../api/http';
import { pause } from '../api/live';
import { byName, runQuery } from '../api/query';
import { askedScope, person, scope, showPerson, signedOutEvent, type Person } from '../api/session';
import { createStore } from '../lib/store';
import { keepScopeInAddress, signInUrl, urlIn } from './address';
import { loadNamespace } from './namespace';

/** What stands between a person and a team's dashboard. When it is open, nothing does. */
export type Step =
  { is: 'loading' | 'open' | 'signedOut' | 'wrongScope' | 'needsNamespace' } | { is: 'ended' | 'failed'; trouble?: string };

/** The scopes that the person may use. If there are none, the refusal is the host's. */
interface Usable {
  scopes: string[];
  cut?: boolean;
  refusal?: string;
}

const loading: Step = { is: 'loading' };
const steps = createStore<'now', Step>();
const go = (step: Step) => steps.set('now', step);

export const useStep = () => steps.use((all) => all.get('now') ?? loading);

export let usable: Usable = { scopes: [] };

const retryInterval = 2000;

/** Finds out who is signed in and what they may use, for as long as that takes. */
export async function enter() {
  for (; ; await pause(retryInterval)) {
    try {
      const signedIn = await request<Person>('/session');
      if (person && person.id !== signedIn.id) return leave();
      showPerson(signedIn);
      usable = await request<Usable>('/session/scopes');
      return go(await firstStep());
    } catch (error) {
      if (isSignedOut(error)) return signIn();
      go({ is: 'failed', trouble: (error as Error).message });
    }
  }
}

/** Goes to the provider, unless this tab has just done so, since a session that does not hold would make that a loop. */
function signIn() {
  if (Date.now() - Number(sessionStorage.getItem('left to sign in')) < 10_000) return go({ is: 'signedOut' });
  sessionStorage.setItem('left to sign in', String(Date.now()));
  location.replace(signInUrl());
}

async function firstStep(): Promise<Step> {
  sessionStorage.removeItem('left to sign in');
  if (!usable.scopes.includes(scope)) {
    // A link's scope is never swapped unasked, since another would show other clusters under the same view.
    if (askedScope || !usable.scopes[0]) return { is: 'wrongScope' };
    location.replace(urlIn(location.href, usable.scopes[0]));
    return loading;
  }
  keepScopeInAddress();
  addEventListener(signedOutEvent, () => void awaitReturn());
  // An object's page names its namespace already.
  const isSettled = loadNamespace() || location.pathname.startsWith('/object/');
  return { is: isSettled || !(await isRefusedPods('')) ? 'open' : 'needsNamespace' };
}

/** Whether every cluster refuses the person its pods, in a namespace or with empty text in all. A slow answer is no refusal. */
export const isRefusedPods = (namespace: string) =>
  runQuery(
    { kinds: ['pods'], namespaces: namespace ? [namespace] : [], fieldSelector: byName('-'), limit: 1 },
    AbortSignal.timeout(3000),
  ).then(
    () => false,
    (error: unknown) => codeOf(error) === 403,
  );

/** Hides the fleet until the same person has signed in again, in any tab. The page stays loaded, and so keeps their drafts. */
async function awaitReturn() {
  const before = steps.all().get('now') ?? loading;
  if (before.is === 'ended') return;
  go({ is: 'ended' });
  for (; ; await pause(retryInterval / 2)) {
    try {
      if ((await request<Person>('/session')).id !== person?.id) return leave();
      client.clear();
      return go(before.is === 'loading' ? { is: 'open' } : before);
    } catch (error) {
      go({ is: 'ended', trouble: isSignedOut(error) ? undefined : (error as Error).message });
    }
  }
}

/** Leaves the page, or loads it anew, without the question about unsaved edits: they are not for whoever comes next. */
function leave(url?: string) {
  addEventListener('beforeunload', (event) => event.stopImmediatePropagation(), { capture: true });
  // A browser may keep the page for its Back button.
  addEventListener('pageshow', () => location.reload());
  go({ is: 'ended' });
  if (url) location.assign(url);
  else location.reload();
}

export async function signOut() {
  leave((await request<{ next: string }>('/session', { method: 'DELETE' })).next);
}
