import { openSocket, whyRefused } from '../../api/http';

const maxLineLength = 16_384;
const escapes = /\x1b\[[0-?]*[ -/]*[@-~]|\r/g;

/** A line without a terminal's colours, and no longer than the page draws. One that is cut says so. */
export const plainLine = (line: string) =>
  line.slice(0, maxLineLength).replace(escapes, '') + (line.length > maxLineLength ? ' … [cut]' : '');

/** One container's log. */
export interface LogName {
  path: string;
  container: string;
  previous: boolean;
}

interface Listener {
  onOpen(): void;
  /** The unfinished line is the start of the next whole one. */
  onLines(whole: string[], unfinished: string): void;
  onEnd(error?: Error): void;
}

/** Reads a log over one connection, and returns a function that closes it. The listener hears nothing after that. */
export function openLog({ path, container, previous }: LogName, options: Record<string, string>, listener: Listener): () => void {
  const parameters = { container, previous: String(previous) };
  const socket = openSocket(path, new URLSearchParams({ ...parameters, ...options }), 'binary.k8s.io');
  const decoder = new TextDecoder();
  let unfinished = '';
  let closed = false;
  socket.onopen = () => listener.onOpen();
  socket.onmessage = ({ data }) => {
    const parts = (unfinished + decoder.decode(data, { stream: true })).split('\n');
    unfinished = parts.pop()!.slice(0, maxLineLength + 1);
    listener.onLines(parts.map(plainLine), plainLine(unfinished));
  };
  socket.onclose = async ({ wasClean }) => {
    if (closed) return;
    const error = wasClean ? undefined : await whyRefused(path, new URLSearchParams({ ...parameters, limitBytes: '1' }));
    if (!closed) listener.onEnd(error);
  };
  return () => {
    closed = true;
    socket.close();
  };
}
