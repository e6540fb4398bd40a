import { readTime } from '../lib/time';

/** The URL's parameter "at", as it was written. */
export const askedMoment = new URLSearchParams(globalThis.location?.search).get('at') || undefined;

/**
 * The past time that every view shows, or undefined for the present. It is fixed while the page is loaded, and another
 * time is another load, so that no answer about one time can be shown as another's.
 */
export const moment = askedMoment && readTime(askedMoment);

/** The time that the page shows, which ages are counted up to. */
export const now = () => (moment ? Date.parse(moment) : Date.now());
