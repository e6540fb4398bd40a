import { readTime } from '../lib/time';

/** The URL's parameter "at", as it was written. */
export const askedMoment = new URLSearchParams(globalThis.location?.search).get('at') || undefined;

/**
 * The past time that every view shows, or undefined for the present. It is fixed while the page is loaded, and another
 * time is another load, so that no answer about one time can be shown as another's.
 */
export const moment = askedMoment && readTime(askedMoment);

/** How far the server's clock is ahead of the browser's. */
let skew = 0;

/** Takes note of what the server has just called now. A difference of some seconds may be only the reply's way here. */
export function setClock(serverTime: string) {
  const ahead = Date.parse(serverTime) - Date.now();
  skew = ahead > 2000 || ahead < -30_000 ? ahead : 0;
}

/** The time that the page shows, which ages are counted up to. */
export const now = () => (moment ? Date.parse(moment) : skew + Date.now());
