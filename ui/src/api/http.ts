import { isShared, scope, sessionKey, signedOutEvent } from './session';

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

const ownServer = isShared ? "the dashboard's server" : 'the fleetlens command that serves this page';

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
    throw signal?.aborted ? error : new ApiError(0, { message: `${ownServer} does not answer` });
  });
  if (reply.ok) return reply;
  const error = new ApiError(reply.status, await statusOf(reply), warningsOf(reply));
  if (isSignedOut(error)) dispatchEvent(new Event(signedOutEvent));
  throw error;
}

async function statusOf(reply: Response): Promise<Status> {
  const type = reply.headers.get('Content-Type');
  if (type === 'application/json') return reply.json();
  // Only a proxy before the dashboard answers with a page.
  if (type?.startsWith('text/html')) return { message: `a proxy before the dashboard answered ${reply.status}` };
  return { message: (await reply.text()).slice(0, 500) };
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
  const socket = new WebSocket(`${location.origin.replace('http', 'ws')}${path}?${query}`, protocol);
  socket.binaryType = 'arraybuffer';
  return socket;
}

/** What whyRefused gives if nothing refuses the request itself, so that the fault is with the WebSocket. */
export const socketFailure = new ApiError(0, { message: 'the WebSocket failed, though a plain request gets through' });

/** A browser hides why a WebSocket was refused. The same request without the upgrade tells. */
export async function whyRefused(path: string, parameters: URLSearchParams): Promise<Error> {
  try {
    await (await send(`${path}?${parameters}`, { accept: '*/*' })).body?.cancel();
    return socketFailure;
  } catch (error) {
    return error as Error;
  }
}
