import { askedMoment } from '../api/moment';

/** A URL of this dashboard at a past time, or with none in the present. */
export function urlAt(href: string, at: string | undefined): string {
  const url = new URL(href, location.href);
  if (at) url.searchParams.set('at', at);
  else url.searchParams.delete('at');
  return url.pathname + url.search + url.hash;
}

/** Gives a link the page's moment, for when it is copied or opened in another tab. */
export const withMoment = (href: string) => (askedMoment ? urlAt(href, askedMoment) : href);

/** Keeps the page's moment in the address through every step within the page, which the router announces by these events. */
export function keepMomentInAddress() {
  const restore = () => {
    if (new URLSearchParams(location.search).has('at')) return;
    history.replaceState(history.state, '', withMoment(location.href));
  };
  if (askedMoment) ['pushState', 'replaceState'].forEach((step) => addEventListener(step, restore));
}
