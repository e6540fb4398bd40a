import { isShared, scope } from '../api/session';

/** A URL of this dashboard in a scope. */
export function urlIn(href: string, name: string): string {
  const url = new URL(href, location.href);
  url.searchParams.set('scope', name);
  return url.pathname + url.search + url.hash;
}

/** Gives a link the page's scope, so that it shows a colleague the same clusters. */
export const withScope = (href: string) => (isShared ? urlIn(href, scope) : href);

/** Keeps the page's scope in the address from now on. The router announces each step within the page by these events. */
export function keepScopeInAddress() {
  const restore = () =>
    new URLSearchParams(location.search).has('scope') || history.replaceState(history.state, '', withScope(location.href));
  ['pushState', 'replaceState'].forEach((step) => addEventListener(step, restore));
  restore();
}

/** Shows the same view in another scope, which is then the one for addresses that name none. */
export function pickScope(name: string) {
  localStorage.setItem('scope', name);
  location.assign(urlIn(location.href, name));
}

/** Where a sign-in starts. It ends at a path, which is by default the present view. */
export const signInUrl = (end = location.pathname + location.search) => `/auth/sign-in?${new URLSearchParams({ return: end })}`;
