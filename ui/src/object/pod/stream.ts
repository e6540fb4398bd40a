import { useEffect, useEffectEvent, useState } from 'react';
import { isPassing, send } from '../../api/http';
import { openLog, plainLine, type LogName } from './socket';

export const tailLines = 2000;
export const maxLines = 20_000;

export interface Log {
  lines: string[];
  /** There may be lines before these. */
  cut?: boolean;
  state: 'connecting' | 'streaming' | 'ended';
  error?: Error;
}

export interface Source extends LogName {
  tail: number;
}

/**
 * Follows a container's log. It starts over from the tail after a cut, and for each run, which is undefined before the first.
 * The lines stay until there are others to show: those of a pod that has gone can be had nowhere else.
 */
export function useLog({ path, container, previous, tail }: Source, run: string | undefined, running: boolean): Log {
  const of = [path, container, previous].join();
  const [last, setLog] = useState<Log & { of?: string }>();
  const log = last?.of === of ? last : { of, lines: [], state: 'connecting' as const };
  const shown = useEffectEvent(() => log);
  const isRunning = useEffectEvent(() => running);
  useEffect(() => {
    if (run === undefined) return setLog({ ...shown(), state: 'ended', error: undefined });
    let close: () => void;
    let retry: number | undefined;
    let frame = 0;
    let latest: Log = { ...shown(), state: 'connecting', error: undefined };
    // A busy log has many messages in each frame.
    const update = (change: Partial<Log>) => {
      latest = { ...latest, ...change };
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => setLog({ ...latest, lines: latest.lines.slice(-maxLines) }));
    };

    const connect = () => {
      const lines: string[] = [];
      let hasUnfinished = false;
      close = openLog(
        { path, container, previous },
        { follow: String(!previous), tailLines: String(tail) },
        {
          onOpen: () => update({ state: 'streaming', error: undefined, ...(isRunning() && { lines, cut: false }) }),
          onLines(whole, unfinished) {
            if (hasUnfinished) lines.pop();
            hasUnfinished = !!unfinished;
            for (const line of hasUnfinished ? [...whole, unfinished] : whole) lines.push(line);
            if (lines.length > 2 * maxLines) lines.splice(0, lines.length - maxLines);
            update({ lines, cut: lines.length >= tail });
          },
          onEnd(error) {
            // A kubelet that restarts ends the log just as a container does.
            const again = error ? isPassing(error) : !previous && isRunning();
            update({ state: again ? 'connecting' : 'ended', error });
            // By then the pod's status has caught up with a container that has ended.
            if (again) retry = window.setTimeout(() => (error || isRunning() ? connect() : update({ state: 'ended' })), 2000);
          },
        },
      );
    };
    update({});
    connect();
    return () => {
      close();
      clearTimeout(retry);
      cancelAnimationFrame(frame);
    };
  }, [path, container, previous, tail, run]);
  return log;
}

const fetchLog = ({ path, container, previous }: LogName, parameters: Record<string, string>, signal?: AbortSignal) =>
  send(`${path}?${new URLSearchParams({ container, previous: String(previous), ...parameters })}`, { accept: '*/*', signal });

/** All that the node has kept of a log. */
export const wholeLog = async (log: LogName): Promise<Blob[]> => [await (await fetchLog(log, {})).blob()];

export async function lastLines(source: Source, signal: AbortSignal): Promise<string[]> {
  const text = await (await fetchLog(source, { tailLines: String(source.tail) }, signal)).text();
  return text ? text.replace(/\n$/, '').split('\n').map(plainLine) : [];
}
