import { useEffect, useState } from 'react';
import { isPassing, openSocket, whyRefused } from '../../api/http';

export const tailLines = 2000;
const maxLines = 20_000;
const maxLineLength = 16_384;

export interface Log {
  lines: string[];
  state: 'connecting' | 'streaming' | 'ended';
  error?: Error;
}

const escapes = /\x1b\[[0-?]*[ -/]*[@-~]|\r/g;

/** Follows a container's log. It starts over from the tail after a cut, and when the container starts or stops. */
export function useLog(path: string, container: string, previous: boolean, running: boolean, restarts: number): Log {
  const [log, setLog] = useState<Log>({ lines: [], state: 'connecting' });
  useEffect(() => {
    const parameters = { container, previous: String(previous) };
    let socket: WebSocket;
    let stopped = false;
    let retry: number | undefined;
    let frame = 0;
    let latest: Log = { lines: [], state: 'connecting' };
    // A busy log has many messages in each frame.
    const update = (change: Partial<Log>) => {
      latest = { ...latest, ...change };
      cancelAnimationFrame(frame);
      if (!stopped) frame = requestAnimationFrame(() => setLog({ ...latest, lines: latest.lines.slice(-maxLines) }));
    };

    const connect = () => {
      socket = openSocket(
        path,
        new URLSearchParams({ ...parameters, follow: String(!previous), tailLines: String(tailLines) }),
        'binary.k8s.io',
      );
      const decoder = new TextDecoder();
      const lines: string[] = [];
      let unfinished: string | undefined;
      socket.onopen = () => update({ lines, state: 'streaming', error: undefined });
      socket.onmessage = ({ data }) => {
        if (unfinished) lines.pop();
        const parts = ((unfinished ?? '') + decoder.decode(data, { stream: true })).split('\n');
        unfinished = parts.at(-1)!.slice(0, maxLineLength);
        for (const part of unfinished ? parts : parts.slice(0, -1)) lines.push(part.slice(0, maxLineLength).replace(escapes, ''));
        if (lines.length > 2 * maxLines) lines.splice(0, lines.length - maxLines);
        update({});
      };
      socket.onclose = async ({ wasClean }) => {
        if (stopped) return;
        const error = wasClean ? undefined : await whyRefused(path, new URLSearchParams({ ...parameters, limitBytes: '1' }));
        // A kubelet that restarts ends the log just as a container does.
        const again = error ? isPassing(error) : !previous && running;
        update({ state: again ? 'connecting' : 'ended', error });
        if (again && !stopped) retry = window.setTimeout(connect, 2000);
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
  }, [path, container, previous, running, restarts]);
  return log;
}
