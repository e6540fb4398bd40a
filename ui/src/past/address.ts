import { askedMoment } from '../api/moment';
import { keepInAddress, withParameter } from '../lib/parameter';

/** A URL of this dashboard at a past time, or with none in the present. */
export const urlAt = (href: string, at: string | undefined) => withParameter(href, 'at', at);

/** Gives a link the page's moment, for when it is copied or opened in another tab. */
export const withMoment = (href: string) => (askedMoment ? urlAt(href, askedMoment) : href);

export function keepMomentInAddress() {
  if (askedMoment) keepInAddress('at', askedMoment);
}
