import type { Source } from './sources';

/** A time, in two parts, since a number cannot hold nanoseconds since 1970. */
interface Instant {
  seconds: number;
  nanos: number;
}

export interface Line extends Instant {
  source: Source;
  text: string;
  /** The page wrote it, where lines may be missing. */
  isGap?: boolean;
}

const byTime = (a: Instant, b: Instant) => a.seconds - b.seconds || a.nanos - b.nanos;

export const millisecondsOf = ({ seconds, nanos }: Instant) => seconds * 1000 + Math.floor(nanos / 1e6);

/** Puts new lines in their places. Those of one time keep their order. */
export const merged = (lines: Line[], more: Line[]) => lines.concat(more).sort(byTime);

/**
 * How far one container's log has been read. A kubelet resumes a log only from a whole second, so a new connection sends some
 * lines again, and those are dropped. They also show that nothing is missing in between, which a rotated log fails to do.
 */
export class Cursor {
  private last?: Instant;
  /** How many lines of its second have come since the last time first did, and how many a new connection has yet to repeat. */
  private atLast = 0;
  private toSkip = 0;
  private catchingUp = false;
  /** The run that is being read, and the one that had the last line. The log of another run repeats nothing. */
  private run = 0;
  private runOfLast?: number;
  private awaitsRepeat = false;

  /** Starts a connection to the log of a run, and returns the time to read from, unless nothing has been read. */
  resume(run = 0): string | undefined {
    this.run = run;
    this.awaitsRepeat ||= run === this.runOfLast;
    this.toSkip = this.atLast;
    this.catchingUp = !!this.last;
    return this.last && new Date(this.last.seconds * 1000).toISOString().replace('.000', '');
  }

  /** Returns a line of the page's own, which stands after the last that was read and says why some may be missing there. */
  gap(why: string): Omit<Line, 'source'> {
    this.awaitsRepeat = false;
    return { ...this.place(), text: `[Fleetlens] Lines may be missing here: ${why}.`, isGap: true };
  }

  /** Where a line without a time of its own goes. */
  private place = (): Instant => this.last ?? { seconds: Math.floor(Date.now() / 1000), nanos: 0 };

  /** Takes a line that starts with its time, and returns it unless it has been read before. A gap before it is returned too. */
  read(raw: string): Omit<Line, 'source'>[] {
    const [stamp, whole, fraction = '', zone] = /^(\d{4}-\d\d-\d\dT[\d:]{8})(?:\.(\d{1,9}))?(Z|[-+]\d\d:\d\d) ?/.exec(raw) ?? [];
    const time = { seconds: Date.parse(`${whole}${zone}`) / 1000, nanos: Number(fraction.padEnd(9, '0')) };
    // A kubelet writes its own complaints into the log, without a time.
    if (Number.isNaN(time.seconds)) return [{ ...this.place(), text: raw }];
    const order = this.last ? byTime(time, this.last) : 1;
    if (order <= 0) this.awaitsRepeat = false;
    const isBeforeLast = order < 0 && this.toSkip === this.atLast;
    if (this.catchingUp && order <= 0 && (isBeforeLast || this.toSkip-- > 0)) return [];
    // The pod's status may not yet tell of a restart, so the cause is not certain.
    const gaps = this.awaitsRepeat ? [this.gap('the log was rotated or replaced while the page was not reading it')] : [];
    [this.catchingUp, this.runOfLast] = [false, this.run];
    if (order > 0) [this.last, this.atLast] = [time, 1];
    else if (time.seconds === this.last!.seconds) this.atLast++;
    // The times of standard output and standard error can cross. The container's own order is kept.
    return [...gaps, { ...this.last!, text: raw.slice(stamp!.length) }];
  }
}
