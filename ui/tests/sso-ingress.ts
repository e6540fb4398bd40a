import { expect, type Page } from '@playwright/test';
import { once } from 'node:events';
import { request as forward } from 'node:http';
import { createServer } from 'node:https';
import { connect, type AddressInfo } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import type { Issuer } from './sso-provider';

export interface Backend {
  host: string;
  port: number;
}

/** Does an Ingress controller's part: it ends TLS, and gives each request and WebSocket to the next backend in turn. */
export async function startIngress({ cert, key }: Issuer, port = 0) {
  const backends: Backend[] = [];
  let turn = 0;
  const next = () => backends[turn++ % backends.length]!;
  const server = createServer({ cert, key }, (request, response) => {
    const { method, url: path, headers } = request;
    const onward = forward({ ...next(), method, path, headers, agent: false }, (reply) =>
      pipeline(reply, response.writeHead(reply.statusCode!, reply.headers), () => {}),
    );
    onward.on('error', () => response.headersSent || response.writeHead(502, { 'Content-Type': 'text/html' }).end('Bad Gateway'));
    response.on('close', () => onward.destroy());
    request.pipe(onward);
  });
  const sockets = new Set<Duplex>();
  const settings = { passesWebSockets: true };
  server.on('upgrade', ({ url, headers }, socket) => {
    if (!settings.passesWebSockets) return void socket.destroy();
    const onward = connect(next());
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    onward.write(`GET ${url} HTTP/1.1\r\n${lines.join('')}\r\n`);
    sockets.add(socket);
    pipeline(socket, onward, socket, () => sockets.delete(socket));
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close();
    server.closeAllConnections();
    sockets.forEach((socket) => socket.destroy());
  };
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, backends, settings, stop };
}

/** Answers the provider's question. */
export async function answerProvider(page: Page, account: string) {
  await page.getByLabel('Account').fill(account);
  await page.keyboard.press('Enter');
}

/** Opens a pod's shell, and returns the screen once it has a prompt. */
export async function openShell(page: Page, cluster: string) {
  await page.getByRole('button', { name: `Open a shell in ${cluster}` }).click();
  const screen = page.locator('.xterm-rows');
  await expect(screen).toContainText(/[$#]/);
  return screen;
}
