import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { readFile, stat, writeFile } from 'node:fs/promises';
import { pathToFileURL } from 'node:url';
import { button, dashboardOf, expect, fleet, inspect, kubectl, row, startDashboard, tab, test, visit } from './fleet';

test('a restricted user sees only what their members allow, and is offered no more', async ({ page }) => {
  const dashboard = dashboardOf('reader');
  try {
    await visit(page, await dashboard.link(), '/');
    await expect(page.getByRole('region', { name: 'm1' })).toContainText('1 failing');
    await expect(page.getByRole('region', { name: 'm1' })).toContainText('6 / – cores');
    await expect(page.getByRole('region', { name: 'm2' })).not.toContainText('running');
    const gaps = page.getByRole('status').filter({ hasText: 'Not checked for problems' });
    await expect(async () => {
      // Long lists of kinds are folded.
      await gaps.locator('[aria-expanded=false]').evaluateAll((all: HTMLElement[]) => all.forEach((more) => more.click()));
      const text = await gaps.textContent();
      expect(text).toMatch(/In m2, [^:]*pods[^:]*: you may not list them in all namespaces/);
      expect(text).toMatch(/In m3, [^:]*daemonsets.apps[^:]*: you may not list them in all namespaces/);
    }).toPass({ timeout: 30_000 });
    await expect(page.getByText('Not checked: Nodes.')).toBeVisible();
    await expect(row(page, 'CrashLoopBackOff')).toHaveCount(0);
    await inspect(page, 'restricted');

    await page.getByRole('link', { name: 'Deployments' }).click();
    await expect(page.getByText('You may not see this')).toBeVisible();
    await inspect(page, 'forbidden');
    await page.getByLabel('Namespace').fill('default');
    await page.keyboard.press('Enter');
    await expect(row(page, 'web')).toHaveText([/m1/]);

    await page.getByRole('link', { name: 'Pods' }).click();
    await page.getByRole('link', { name: 'notes' }).click();
    await expect(page.getByText('Read-only')).toBeVisible();
    await expect(page.getByRole('main').getByRole('button')).toHaveCount(0);
    await expect(tab(page, 'Logs').or(tab(page, 'Shell'))).toHaveCount(0);

    const pod = page.url();
    await page.goto(`${pod}/shell`);
    await expect(page.getByText('You may not open a shell')).toBeVisible();
    await page.goto(`${pod}/yaml?edit=1`);
    await expect(page.getByText('You may not edit this Pod')).toBeVisible();
    await expect(page.getByRole('textbox', { name: 'YAML' })).toHaveAccessibleName('YAML');
    await dashboard.stop();
    await expect(page.getByText('Run the command again')).toBeVisible();
  } finally {
    await dashboard.stop();
  }
});

test('a link signs in one browser, and a read-only scope offers logs but no changes', async ({ page, browser }) => {
  const dashboard = dashboardOf('admin', '--scope=view');
  const other = await browser.newPage();
  try {
    const link = await dashboard.link();
    await visit(page, link, '/object/m1/pods/default/notes');
    await expect(page.getByText('Read-only')).toBeVisible();
    await expect(tab(page, 'Logs')).toBeVisible();
    await expect(tab(page, 'Shell')).toHaveCount(0);
    expect(page.url()).not.toContain('link=');
    expect(await page.evaluate(() => document.cookie)).toBe('');

    await other.goto(link);
    await expect(other.getByText('This browser is not signed in')).toBeVisible();
    await other.goto(await dashboard.link());
    await expect(other.getByRole('region', { name: 'm1' })).toBeVisible();
  } finally {
    await other.close();
    await dashboard.stop();
  }
});

test('the browser is opened on a private file, which signs it in and is removed', async ({ page }, info) => {
  const opened = info.outputPath('opened');
  for (const opener of ['xdg-open', 'open']) {
    await writeFile(info.outputPath(opener), '#!/bin/sh\nprintf %s "$*" >"$OPENED"\n', { mode: 0o700 });
  }
  for (const signIn of [true, false]) {
    await writeFile(opened, '');
    const env = { ...process.env, PATH: info.outputDir, OPENED: opened };
    const dashboard = startDashboard(['ui', '--kubeconfig', fleet().kubeconfigs.admin!, '--port=0'], env);
    try {
      await expect.poll(() => readFile(opened, 'utf8')).not.toBe('');
      const file = await readFile(opened, 'utf8');
      expect(file).not.toContain((await dashboard.link()).split('#link=')[1]);
      expect((await stat(file)).mode & 0o777).toBe(0o600);
      if (signIn) {
        await page.goto(pathToFileURL(file).href, { waitUntil: 'commit' });
        await expect(page.getByRole('region', { name: 'm2' })).toContainText('2 failing');
      } else {
        await dashboard.stop();
      }
      expect(existsSync(file)).toBe(false);
    } finally {
      await dashboard.stop();
    }
  }
});

test('fleetlens local --ui shows the contexts of a kubeconfig', async ({ page }, info) => {
  const config = JSON.parse(await kubectl('m2', 'config', 'view', '--raw', '--minify', '-o', 'json'));
  config['current-context'] = config.contexts[0].name = 'laptop';
  await writeFile(info.outputPath('in'), JSON.stringify(config));
  const files = ['--kubeconfig', info.outputPath('in'), '--write-kubeconfig', info.outputPath('out')];
  const dashboard = startDashboard(['local', ...files, '--ui', '--ui-port=0', '--ui-open=false']);
  try {
    await visit(page, await dashboard.link(), '/');
    await expect(page.getByRole('region', { name: 'laptop' })).toContainText('2 failing');
    await row(page, 'CrashLoopBackOff').getByText('2 Pods').click();
    await row(page, 'CrashLoopBackOff')
      .getByRole('link', { name: /^checkout-/ })
      .first()
      .click();
    await tab(page, 'Logs').click();
    await expect(page.getByRole('region', { name: 'Log' })).toContainText('connecting to database');
    // The page knows a server without a history only by the words of its refusal.
    await button(page, 'Look back').click();
    await expect(page.getByRole('dialog')).toContainText('The past is not recorded');
  } finally {
    await dashboard.stop();
  }
});

test('a scope that cannot be shown is refused in the terminal', () => {
  const start = (user: string, scope: string) =>
    spawnSync(
      fleet().fleetlens,
      ['ui', '--kubeconfig', fleet().kubeconfigs[user]!, '--port=0', '--open=false', '--scope', scope],
      {
        encoding: 'utf8',
        timeout: 60_000,
      },
    ).stderr;
  expect(start('admin', 'm1')).toContain('m1 is one cluster');
  expect(start('admin', 'nope')).toContain('no Fleetlens scope "nope"');
  expect(start('reader', 'view')).toContain('name a scope that you may use');
});
