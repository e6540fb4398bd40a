import type { Source } from './sources';

/** Which of a container's runs is being read. A run's number is how many restarts came before it. */
export class Runs {
  private current?: number;
  /** The current run's log has been read to its end. */
  isFinished = false;

  /**
   * What is left to do before the latest run is read: whether to read the rest of the run before it, and whether there are
   * lines that the node no longer has.
   */
  backlog({ restarts, running, ended, hasPrevious }: Source): { readPrevious: boolean; hasGap: boolean } {
    if (this.current === undefined || restarts <= this.current) return { readPrevious: false, hasGap: false };
    // While a container waits to restart, its log and its previous log are of the same run.
    const readPrevious = hasPrevious && (running || ended);
    const oldestKept = restarts - Number(readPrevious);
    return { readPrevious, hasGap: oldestKept > this.current + Number(this.isFinished) };
  }

  begin({ restarts }: Source) {
    if (restarts !== this.current) [this.current, this.isFinished] = [restarts, false];
  }
}
