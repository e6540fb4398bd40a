import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { CallToolResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { test as base, expect } from '@playwright/test';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';

if (!process.env.FLEETLENS_FLEET) throw new Error('Run these tests with make test-mcp.');
/** What test/mcp has started. */
export const fleet: { fleetlens: string; kubectl: string; folder: string; control: string } = JSON.parse(
  process.env.FLEETLENS_FLEET,
);
export const hostConfig = join(fleet.folder, 'host.yaml');
export const membersConfig = join(fleet.folder, 'members.yaml');
export const onHost = (context = 'host') => ['--kubeconfig', hostConfig, '--context', context];
export const onContexts = ['--kubeconfig', membersConfig];
export const newHome = () => mkdtempSync(join(fleet.folder, 'home-'));

/** Runs kubectl straight in a member, or in the host. */
export function kubectl(context: string, args: string[], input = '') {
  const config = context === 'host' ? hostConfig : membersConfig;
  execFileSync(
    fleet.kubectl,
    ['--kubeconfig', config, '--context', context, '--cache-dir', join(fleet.folder, 'cache'), ...args],
    { input },
  );
}

export const apply = (context: string, ...items: object[]) =>
  kubectl(context, ['apply', '--validate=false', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

export async function control(action: 'm3/stop' | 'm3/start') {
  expect((await fetch(`${fleet.control}/${action}`, { method: 'POST' })).ok).toBe(true);
}

/** Writes a kubeconfig of one context. */
export function writeKubeconfig(path: string, cluster: object, user: object = {}) {
  const contexts = [{ name: 'only', context: { cluster: 'only', user: 'only' } }];
  writeFileSync(
    path,
    JSON.stringify({
      'current-context': 'only',
      contexts,
      clusters: [{ name: 'only', cluster }],
      users: [{ name: 'only', user }],
    }),
  );
  return path;
}

export type Arguments = Record<string, unknown>;

/** A client of one fleetlens mcp. It holds each answer to what is promised of them all. */
export class Assistant {
  readonly client = new Client({ name: 'test', version: '1' });
  /** The client reports here any output that is not a message of the protocol. */
  readonly faults: Error[] = [];
  stderr = '';

  async start(flags: string[]) {
    const transport = new StdioClientTransport({
      command: fleet.fleetlens,
      args: ['mcp', ...flags],
      env: { HOME: newHome() },
      cwd: fleet.folder,
      stderr: 'pipe',
    });
    transport.stderr?.on('data', (data) => (this.stderr += data));
    this.client.onerror = (error) => this.faults.push(error);
    await this.client.connect(transport);
    return this;
  }

  /** Returns the text of an answer or of an error. */
  async call(name: string, args: Arguments = {}, signal?: AbortSignal): Promise<string> {
    const result = CallToolResultSchema.parse(await this.client.callTool({ name, arguments: args }, undefined, { signal }));
    const [content, ...more] = result.content;
    if (content?.type !== 'text' || more.length > 0 || result.structuredContent)
      throw new Error(`not one text: ${JSON.stringify(result)}`);
    if (process.env.SHOW_ANSWERS) console.log(name, JSON.stringify(args).slice(0, 200), '\n' + content.text.slice(0, 2500), '\n');
    expect(Buffer.byteLength(content.text)).toBeLessThanOrEqual(8000);
    expect(content.text).toMatch(result.isError ? /^Failed: / : /^(Complete\.\n|Incomplete: )/);
    return content.text;
  }

  /** Asks until the answer matches, for what takes a moment to reach the cache. */
  async await(name: string, args: Arguments, wanted: RegExp): Promise<string> {
    let answer = '';
    await expect.poll(async () => (answer = await this.call(name, args))).toMatch(wanted);
    return answer;
  }

  /** Returns all pages of an answer. */
  async pages(name: string, args: Arguments): Promise<string[]> {
    const pages: string[] = [];
    let token: string | undefined;
    do {
      const page = await this.call(name, { ...args, continue: token });
      pages.push(page);
      token = /^To go on.*"continue": "(.*?)"/m.exec(page)?.[1];
    } while (token);
    return pages;
  }
}

/** Stands between fleetlens mcp and the host. */
export class Front {
  readonly requests: { line: string; body: string }[] = [];
  /** Returns the body to pass on, or nothing if it has taken over the reply. */
  intercept = (body: string, _reply: ServerResponse): string | undefined => body;
  readonly server = createServer(async (request, reply) => {
    const sent = await text(request);
    this.requests.push({ line: `${request.method} ${request.url}`, body: sent });
    const body = this.intercept(sent, reply);
    if (body === undefined) return;
    const headers = { accept: request.headers.accept ?? '*/*', 'content-type': 'application/json' };
    const answer = await fetch(fleet.control + request.url, { method: request.method, headers, body: body || undefined });
    reply
      .writeHead(answer.status, { 'content-type': answer.headers.get('content-type') ?? 'text/plain' })
      .end(await answer.text());
  });

  /** Returns the flags that lead through it. */
  async start(path = '') {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    const server = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}${path}`;
    return ['--kubeconfig', writeKubeconfig(join(newHome(), 'config'), { server })];
  }
}

export const test = base.extend<{ start: (flags: string[]) => Promise<Assistant>; front: Front }>({
  start: async ({}, use) => {
    const started: Assistant[] = [];
    await use((flags) => {
      const assistant = new Assistant();
      started.push(assistant);
      return assistant.start(flags);
    });
    await Promise.all(started.map((assistant) => assistant.client.close()));
    expect(started.flatMap((assistant) => assistant.faults)).toEqual([]);
  },
  front: async ({}, use) => {
    const front = new Front();
    await use(front);
    front.server.close().closeAllConnections();
  },
});
