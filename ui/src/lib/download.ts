import { moment } from '../api/moment';

/** Saves a file. One of the past has the time in its name, since it outlasts the page's banner. */
export function download(name: string, type: string, parts: BlobPart[]) {
  if (moment) name = name.replace(/(\.\w+)?$/, `-at-${moment.slice(0, 19).replaceAll(':', '')}Z$1`);
  const href = URL.createObjectURL(new Blob(parts, { type }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
