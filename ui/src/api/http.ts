import { scope, sessionKey } from './session';

export const groupPath = '/apis/search.fleetlens.io/v1alpha1';
export const scopePath = `${groupPath}/proxying/${scope}/proxy`;

interface Status {
  message?: string;
  reason?: string;
  details?: { causes?: { field?: string; message: string }[] };
}

/** A Status from the API. The code is 0 if there was no reply. */
export class ApiError extends Error {
  constructor(
    readonly code: number,
    readonly status: Status,
    readonly warnings: string[] = [],
  ) {
    super(status.message || `the server answered ${code}`);
  }
}

export const codeOf = (error: unknown) => (error instanceof ApiError ? error.code : undefined);
export const isSignedOut = (error: unknown) => error instanceof ApiError && error.status.reason === 'SignedOut';

/** Whether the same request may succeed in a moment. */
export const isPassing = (error: unknown) =>
  error instanceof ApiError && ([0, 401, 429].includes(error.code) || error.code >= 500);

interface Options {
  method?: string;
  body?: unknown;
  accept?: string;
  signal?: AbortSignal;
}

export async function send(path: string, { method = 'GET', body, accept, signal }: Options = {}): Promise<Response> {
  const reply = await fetch(path, {
    method,
    signal,
    body: body === undefined ? undefined : JSON.stringify(body),
    headers: {
      'X-Fleetlens-Key': sessionKey(),
      Accept: accept ?? 'application/json',
      'Content-Type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
    },
  }).catch((error: unknown) => {
    throw signal?.aborted ? error : new ApiError(0, { message: 'the fleetlens command that serves this page does not answer' });
  });
  if (reply.ok) return reply;
  const isStatus = reply.headers.get('Content-Type') === 'application/json';
  const status = isStatus ? await reply.json() : { message: (await reply.text()).slice(0, 500) };
  throw new ApiError(reply.status, status, warningsOf(reply));
}

export const request = async <T>(path: string, options?: Options): Promise<T> => (await send(path, options)).json();

/** The texts of a reply's Warning headers, which the browser has joined into one and read as Latin-1. */
export function warningsOf(reply: Response): string[] {
  const bytes = Uint8Array.from(reply.headers.get('Warning') ?? '', (character) => character.charCodeAt(0));
  const quoted = new TextDecoder().decode(bytes).matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g);
  return Array.from(quoted, (match) => match[1]!.replace(/\\(.)/g, '$1'));
}

/** Every stream is a WebSocket, because a browser gives all tabs together only six HTTP connections to one host. */
export function openSocket(path: string, parameters: URLSearchParams, protocol?: string): WebSocket {
  const query = new URLSearchParams([...parameters, ['fleetlens-key', sessionKey()]]);
  const socket = new WebSocket(`ws://${location.host}${path}?${query}`, protocol);
  socket.binaryType = 'arraybuffer';
  return socket;
}

/** A browser hides why a WebSocket was refused. The same request without the upgrade tells. */
export async function whyRefused(path: string, parameters: URLSearchParams): Promise<Error> {
  try {
    await (await send(`${path}?${parameters}`, { accept: '*/*' })).body?.cancel();
    return new ApiError(0, { message: 'the connection failed' });
  } catch (error) {
    return error as Error;
  }
}
