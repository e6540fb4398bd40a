import { useEffect, useEffectEvent, useState } from 'react';
import { isPassing, openSocket, send, whyRefused } from '../../api/http';

export const tailLines = 2000;
export const maxLines = 20_000;
const maxLineLength = 16_384;

export interface Log {
  lines: string[];
  /** There may be lines before these. */
  cut?: boolean;
  state: 'connecting' | 'streaming' | 'ended';
  error?: Error;
}

const escapes = /\x1b\[[0-?]*[ -/]*[@-~]|\r/g;

export interface Source {
  path: string;
  container: string;
  previous: boolean;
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
    const parameters = { container, previous: String(previous) };
    let socket: WebSocket;
    let stopped = false;
    let retry: number | undefined;
    let frame = 0;
    let latest: Log = { ...shown(), state: 'connecting', error: undefined };
    // A busy log has many messages in each frame.
    const update = (change: Partial<Log>) => {
      latest = { ...latest, ...change };
      cancelAnimationFrame(frame);
      if (!stopped) frame = requestAnimationFrame(() => setLog({ ...latest, lines: latest.lines.slice(-maxLines) }));
    };

    const connect = () => {
      socket = openSocket(
        path,
        new URLSearchParams({ ...parameters, follow: String(!previous), tailLines: String(tail) }),
        'binary.k8s.io',
      );
      const decoder = new TextDecoder();
      const lines: string[] = [];
      let unfinished: string | undefined;
      socket.onopen = () => update({ state: 'streaming', error: undefined, ...(isRunning() && { lines, cut: false }) });
      socket.onmessage = ({ data }) => {
        if (unfinished) lines.pop();
        const parts = ((unfinished ?? '') + decoder.decode(data, { stream: true })).split('\n');
        unfinished = parts.at(-1)!.slice(0, maxLineLength);
        for (const part of unfinished ? parts : parts.slice(0, -1)) lines.push(part.slice(0, maxLineLength).replace(escapes, ''));
        if (lines.length > 2 * maxLines) lines.splice(0, lines.length - maxLines);
        update({ lines, cut: lines.length >= tail });
      };
      socket.onclose = async ({ wasClean }) => {
        if (stopped) return;
        const error = wasClean ? undefined : await whyRefused(path, new URLSearchParams({ ...parameters, limitBytes: '1' }));
        // A kubelet that restarts ends the log just as a container does.
        const again = error ? isPassing(error) : !previous && isRunning();
        update({ state: again ? 'connecting' : 'ended', error });
        // By then the pod's status has caught up with a container that has ended.
        if (again && !stopped)
          retry = window.setTimeout(() => (error || isRunning() ? connect() : update({ state: 'ended' })), 2000);
      };
    };
    update({});
    connect();
    return () => {
      stopped = true;
      socket.close();
      clearTimeout(retry);
      cancelAnimationFrame(frame);
    };
  }, [path, container, previous, tail, run]);
  return log;
}

/** All that the node has kept of a log. */
export async function wholeLog({ path, container, previous }: Source): Promise<Blob[]> {
  const reply = await send(`${path}?${new URLSearchParams({ container, previous: String(previous) })}`, { accept: '*/*' });
  return [await reply.blob()];
}
