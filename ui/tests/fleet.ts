import { test as base, expect, type Page } from '@playwright/test';
import axe from 'axe-core';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';

export { expect };

/** The fleet that test/dashboard has started. */
export function fleet(): { fleetlens: string; kubectl: string; kubeconfigs: Record<string, string>; control: string } {
  if (!process.env.FLEETLENS_FLEET) throw new Error('These tests need a fleet: run make test-ui.');
  return JSON.parse(process.env.FLEETLENS_FLEET);
}

/** Runs kubectl against a member itself. */
export async function kubectl(member: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(fleet().kubectl, ['--kubeconfig', fleet().kubeconfigs[member]!, ...args])).stdout;
}

export async function control(action: string) {
  const reply = await fetch(`${fleet().control}/${action}`, { method: 'POST' });
  expect(reply.status, await reply.text()).toBe(200);
}

/** Runs a command that serves a dashboard. link gives the next link that it prints. */
export function startDashboard(args: string[], env = process.env) {
  const child = spawn(fleet().fleetlens, args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const link = async (): Promise<string> => {
    const { done, value } = await lines.next();
    if (done) throw new Error('fleetlens ended without printing a link');
    return /http:\S+#link=\w+/.exec(value)?.[0] ?? link();
  };
  return { link, stop: () => (child.kill(), exited) };
}

export const dashboardOf = (user: string, ...flags: string[]) =>
  startDashboard(['ui', '--kubeconfig', fleet().kubeconfigs[user]!, '--port=0', '--open=false', ...flags]);

/** Signs in by a link, at a view. */
export const visit = (page: Page, link: string, path: string) => page.goto(link.replace('/#', () => `${path}#`));

export const test = base.extend<{ open: (path: string) => Promise<unknown> }, { admin: ReturnType<typeof dashboardOf> }>({
  admin: [
    async ({}, use) => {
      const dashboard = dashboardOf('admin');
      await use(dashboard);
      await dashboard.stop();
    },
    { scope: 'worker' },
  ],
  // Opens a view as the admin.
  open: async ({ page, admin }, use) => {
    await use(async (path) =>
      page.url().startsWith('http') ? page.goto(new URL(path, page.url()).href) : visit(page, await admin.link(), path),
    );
  },
  // Every test fails on an exception, a breach of the page's policy, or a request to anywhere else.
  page: async ({ page }, use) => {
    const faults: string[] = [];
    page.on('pageerror', (error) => faults.push(String(error.stack)));
    page.on('console', (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => /^(file:|(blob:)?http:\/\/127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()));
    await use(page);
    expect(faults).toEqual([]);
  },
});

export const row = (page: Page, text: string | RegExp) => page.getByRole('row').filter({ hasText: text });

export const tab = (page: Page, name: string) =>
  page.getByRole('navigation', { name: 'Parts of the object' }).getByRole('link', { name });

export const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });

/** The lines of the file that a button saves. */
export async function exported(page: Page, name = 'Export CSV'): Promise<string[]> {
  const [download] = await Promise.all([page.waitForEvent('download'), page.getByRole('button', { name }).click()]);
  return (await readFile(await download.path(), 'utf8')).trim().split(/\r?\n/);
}

export async function replaceLine(page: Page, line: string, by: string) {
  await page.getByRole('textbox', { name: 'YAML to edit' }).locator('.cm-line', { hasText: line }).click();
  await page.keyboard.press('End');
  await page.keyboard.press('Shift+Home');
  await page.keyboard.insertText(by);
}

export async function confirm(page: Page, verb: string, cluster: string) {
  await page.getByLabel(`Type ${cluster} to confirm`).fill(cluster);
  await page.getByRole('button', { name: `${verb} in ${cluster}` }).click();
}

/** Checks what is on the page with axe, in both themes. With SCREENSHOTS set to a folder, it saves pictures too. */
export async function inspect(page: Page, name: string) {
  const laptop = page.viewportSize()!;
  if (!(await page.evaluate(() => 'axe' in window))) await page.evaluate(`${axe.source};0`);
  for (const colorScheme of ['dark', 'light'] as const) {
    await page.emulateMedia({ colorScheme });
    const violations = await page.evaluate(
      async (runOnly) =>
        (await (window as unknown as { axe: typeof axe }).axe.run({ runOnly, resultTypes: ['violations'] })).violations,
      colorScheme === 'dark' ? ['color-contrast'] : undefined,
    );
    const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
    expect
      .soft(
        serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
        `${name}, ${colorScheme}`,
      )
      .toEqual([]);
    for (const viewport of process.env.SCREENSHOTS ? [{ width: 420, height: 768 }, laptop] : []) {
      await page.setViewportSize(viewport);
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}-${viewport.width}.png` });
    }
  }
}
