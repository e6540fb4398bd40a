export const minute = 60_000;
export const hour = 60 * minute;
export const day = 24 * hour;

/** A time as the API spells those of changes: in UTC, to the microsecond. */
export const microTime = (milliseconds: number) => new Date(milliseconds).toISOString().replace('Z', '000Z');

/**
 * Reads a time in RFC 3339, and returns it as microTime spells it. One without a zone is refused, since a URL with it would
 * mean another time to a colleague abroad.
 */
export function readTime(text: string): string | undefined {
  // A plus that was typed into a URL arrives as a space.
  const [, date, clock, fraction = '', zone] =
    /^(\d{4}-\d\d-\d\d)T(\d\d:\d\d(?::\d\d)?)(?:\.(\d+))?(Z|[-+ ]\d\d:\d\d)$/.exec(text) ?? [];
  const seconds = Date.parse(`${date}T${clock}${zone?.replace(' ', '+')}`);
  // Date takes 30 February for a day in March.
  if (Number.isNaN(seconds) || !new Date(date!).toISOString().startsWith(date!)) return undefined;
  return `${new Date(seconds).toISOString().slice(0, -4)}${fraction.padEnd(6, '0').slice(0, 6)}Z`;
}

/** A time for a URL, without a fraction that is zero. */
export const urlTime = (milliseconds: number) => new Date(milliseconds).toISOString().replace('.000Z', 'Z');

/** A time as a datetime-local input takes it: by the local clock, to the second. */
export const localTime = (milliseconds: number) =>
  new Date(milliseconds - new Date(milliseconds).getTimezoneOffset() * minute).toISOString().slice(0, 19);

/** A time by the local clock, with its date unless that is today's. */
export function clock(time: string | number): string {
  const [date, ofDay] = localTime(new Date(time).getTime()).split('T') as [string, string];
  return localTime(Date.now()).startsWith(date) ? ofDay : `${date} ${ofDay}`;
}

/** The local zone's short name, such as UTC or GMT+1. */
export const zoneAt = (time: string | number) =>
  new Intl.DateTimeFormat('en-US', { timeZoneName: 'short' }).formatToParts(new Date(time)).at(-1)!.value;

/** Respells the UTC times in one of the server's messages, so that they can be compared with the page's own. */
export const withLocalTimes = (message: string) =>
  message.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => (readTime(time) ? `${clock(time)} ${zoneAt(time)}` : time));
