import { isShared, scope } from '../api/session';
import { keepInAddress, withParameter } from '../lib/parameter';

/** A URL of this dashboard in a scope. */
export const urlIn = (href: string, name: string) => withParameter(href, 'scope', name);

/** Gives a link the page's scope, so that it shows a colleague the same clusters. */
export const withScope = (href: string) => (isShared ? urlIn(href, scope) : href);

export const keepScopeInAddress = () => keepInAddress('scope', scope);

/** Shows the same view in another scope, which is then the one for addresses that name none. */
export function pickScope(name: string) {
  localStorage.setItem('scope', name);
  location.assign(urlIn(location.href, name));
}

/** Where a sign-in starts. It ends at a path, which is by default the present view. */
export const signInUrl = (end = location.pathname + location.search) => `/auth/sign-in?${new URLSearchParams({ return: end })}`;
