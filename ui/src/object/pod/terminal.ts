import { FitAddon } from '@xterm/addon-fit';
import { Terminal } from '@xterm/xterm';
import '@xterm/xterm/css/xterm.css';
import { openSocket, whyRefused } from '../../api/http';
import { styleNonce } from '../../api/session';

// Each message of the exec protocol starts with its channel.
const channel = { stdin: 0, stdout: 1, status: 3, resize: 4 };
const shell = ['/bin/sh', '-c', 'export TERM=xterm-256color; command -v bash >/dev/null && exec bash || exec sh'];

/** Runs a shell in an element, and returns what closes it. onEnd is told why, unless the shell simply exited. */
export function attachShell(
  element: HTMLElement,
  path: string,
  container: string,
  onEnd: (problem?: string) => void,
): () => void {
  const terminal = new Terminal({
    fontFamily: getComputedStyle(element).fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    theme: { background: '#101114', foreground: '#e4e5e9' },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  withStyleNonce(() => terminal.open(element));
  // The terminal takes Tab, so the keyboard needs another way out.
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === 'Tab' && shiftKey));
  const sizes = new ResizeObserver(() => fit.fit());
  sizes.observe(element);

  const parameters = new URLSearchParams({ container, stdin: 'true', stdout: 'true', tty: 'true' });
  shell.forEach((word) => parameters.append('command', word));
  const socket = openSocket(path, parameters, 'v4.channel.k8s.io');
  const send = (to: number, text: string) => {
    if (socket.readyState === WebSocket.OPEN) socket.send(new TextEncoder().encode(String.fromCharCode(to) + text));
  };
  const sendSize = () => send(channel.resize, JSON.stringify({ Width: terminal.cols, Height: terminal.rows }));
  terminal.onData((text) => send(channel.stdin, text));
  terminal.onResize(sendSize);

  let opened = false;
  let outcome: { message?: string; reason?: string } = { message: 'The connection was cut.' };
  socket.onopen = () => {
    opened = true;
    sendSize();
    terminal.focus();
  };
  socket.onmessage = ({ data }) => {
    const bytes = new Uint8Array(data);
    if (bytes[0] === channel.stdout) terminal.write(bytes.subarray(1));
    if (bytes[0] === channel.status && bytes.length > 1) outcome = JSON.parse(new TextDecoder().decode(bytes.subarray(1)));
  };
  socket.onclose = async () => onEnd(opened ? outcome.message : (await whyRefused(path, parameters)).message);

  return () => {
    socket.onclose = null;
    socket.close();
    sizes.disconnect();
    terminal.dispose();
  };
}

/** xterm writes style sheets when it opens, and has no option for their nonce. */
function withStyleNonce(open: () => void) {
  const create = document.createElement;
  document.createElement = (tag: string) => Object.assign(create.call(document, tag), tag === 'style' && { nonce: styleNonce });
  try {
    open();
  } finally {
    document.createElement = create;
  }
}
