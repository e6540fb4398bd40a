import { useEffect, useEffectEvent, useState } from 'react';
import { isPassing } from '../../api/http';
import { openLog } from '../../object/pod/socket';
import { Cursor, type Line } from './lines';
import type { Source } from './sources';

/** How many of a container's lines are read at the start. */
export const tailLines = 500;

/** An error that may pass is being tried again. */
export type StreamState = 'connecting' | 'streaming' | 'ended' | Error;

interface Props {
  source: Source;
  path: string;
  previous: boolean;
  follow: boolean;
  /** Outlasts the stream, so that a container which loses its turn and gets it back repeats nothing. */
  cursors: Map<string, Cursor>;
  onLines: (lines: Line[]) => void;
  onState: (state: StreamState) => void;
}

/** Reads one container's log for as long as it is mounted, through cuts and restarts. It draws nothing. */
export function Stream({ source, path, previous, follow, cursors, ...listener }: Props) {
  const [cursor] = useState(() => cursors.get(source.id) ?? cursors.set(source.id, new Cursor()).get(source.id)!);
  const isRunning = useEffectEvent(() => follow && source.running);
  const onState = useEffectEvent(listener.onState);
  const onLines = useEffectEvent((raw: string[]) =>
    listener.onLines(raw.flatMap((text) => cursor.read(text) ?? []).map((line) => ({ ...line, source }))),
  );
  const run = follow ? source.restarts : 0;

  useEffect(() => {
    let close: () => void;
    let retry: number | undefined;
    let failures = 0;
    const connect = () => {
      const sinceTime = cursor.resume();
      const start: Record<string, string> = sinceTime ? { sinceTime } : { tailLines: String(tailLines) };
      let rest = '';
      close = openLog(
        { path, container: source.name, previous },
        { ...start, follow: String(isRunning()), timestamps: 'true' },
        {
          onOpen: () => onState('streaming'),
          onLines(whole, unfinished) {
            rest = unfinished;
            onLines(whole);
          },
          onEnd(error) {
            // A kubelet that restarts ends the log just as a container does.
            const again = error ? isPassing(error) : isRunning();
            if (rest && !error) onLines([rest]);
            failures = error ? failures + 1 : 0;
            onState(error ?? (again ? 'connecting' : 'ended'));
            const next = () => (error || isRunning() ? connect() : onState('ended'));
            if (again) retry = window.setTimeout(next, Math.min(2000 * 2 ** failures, 30_000));
          },
        },
      );
    };
    onState('connecting');
    connect();
    return () => {
      close();
      clearTimeout(retry);
    };
  }, [path, source.name, previous, follow, run, cursor]);
  return null;
}
