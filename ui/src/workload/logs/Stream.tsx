import { useEffect, useEffectEvent, useState } from 'react';
import { isPassing } from '../../api/http';
import { openLog } from '../../object/pod/socket';
import { Cursor, type Line } from './lines';
import { Runs } from './runs';
import type { Source } from './sources';

/** How many of a container's lines are read at the start. */
export const tailLines = 500;

/** How far a container's log has been read. */
export interface Place {
  cursor: Cursor;
  runs: Runs;
}

/** An error that may pass is being tried again. */
export type StreamState = 'connecting' | 'streaming' | 'ended' | Error;

interface Props {
  source: Source;
  path: string;
  previous: boolean;
  follow: boolean;
  /** Outlasts the stream, so that a container which loses its turn and gets it back repeats nothing. */
  places: Map<string, Place>;
  onLines: (lines: Line[]) => void;
  onState: (state: StreamState) => void;
}

/** Reads one container's log for as long as it is mounted, through cuts and restarts. It draws nothing. */
export function Stream({ source, path, previous, follow, places, ...listener }: Props) {
  const [{ cursor, runs }] = useState(() => {
    if (!places.has(source.id)) places.set(source.id, { cursor: new Cursor(), runs: new Runs() });
    return places.get(source.id)!;
  });
  const latest = useEffectEvent(() => source);
  const onState = useEffectEvent(listener.onState);
  const onLines = useEffectEvent((raw: string[]) =>
    listener.onLines(raw.flatMap((text) => cursor.read(text)).map((line) => ({ ...line, source }))),
  );
  const onLostRun = useEffectEvent(() =>
    listener.onLines([{ ...cursor.gap('the container restarted, and its node no longer has them'), source }]),
  );
  const run = follow ? source.restarts : 0;

  useEffect(() => {
    let close: () => void;
    let retry: number | undefined;
    let failures = 0;
    const isRunning = () => follow && latest().running;

    /** Reads on from the cursor, over one connection. */
    const read = (
      options: { run: number; previous: boolean; follow: boolean },
      onOpen: () => void,
      onEnd: (error?: Error) => void,
    ) => {
      const sinceTime = cursor.resume(options.run);
      const start: Record<string, string> = sinceTime ? { sinceTime } : { tailLines: String(tailLines) };
      let rest = '';
      close = openLog(
        { path, container: source.name, previous: options.previous },
        { ...start, follow: String(options.follow), timestamps: 'true' },
        {
          onOpen,
          onLines(whole, unfinished) {
            rest = unfinished;
            onLines(whole);
          },
          onEnd(error) {
            if (rest && !error) onLines([rest]);
            onEnd(error);
          },
        },
      );
    };

    const settle = (error?: Error) => {
      // A kubelet that restarts ends the log just as a container does.
      const again = error ? isPassing(error) : isRunning();
      failures = error ? failures + 1 : 0;
      onState(error ?? (again ? 'connecting' : 'ended'));
      const next = () => (error || isRunning() ? connect() : onState('ended'));
      if (again) retry = window.setTimeout(next, Math.min(2000 * 2 ** failures, 30_000));
    };

    const readLatest = (status: Source) => {
      runs.begin(status);
      const onOpen = () => {
        runs.isFinished = false;
        onState('streaming');
      };
      read({ run: status.restarts, previous, follow: isRunning() }, onOpen, (error) => {
        if (!error) runs.isFinished = follow || !status.running;
        settle(error);
      });
    };

    const connect = () => {
      const status = latest();
      const { readPrevious, hasGap } = runs.backlog(status);
      if (previous || !readPrevious) {
        if (hasGap && !previous) onLostRun();
        return readLatest(status);
      }
      read(
        { run: status.restarts - 1, previous: true, follow: false },
        () => hasGap && onLostRun(),
        (error) => {
          if (error && isPassing(error)) return settle(error);
          if (error && (hasGap || !runs.isFinished)) onLostRun();
          readLatest(status);
        },
      );
    };

    onState('connecting');
    connect();
    return () => {
      close();
      clearTimeout(retry);
    };
  }, [path, source.name, previous, follow, run, cursor, runs]);
  return null;
}
