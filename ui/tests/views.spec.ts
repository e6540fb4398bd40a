import type { Page } from '@playwright/test';
import { readFile } from 'node:fs/promises';
import { expect, inspect, kubectl, row, test } from './fleet';

async function exported(page: Page): Promise<string[]> {
  const [download] = await Promise.all([page.waitForEvent('download'), page.getByRole('button', { name: 'Export CSV' }).click()]);
  return (await readFile(await download.path(), 'utf8')).trim().split('\r\n');
}

test("the fleet shows each member's numbers, and what is broken", async ({ page, open }) => {
  await open('/');
  const m2 = page.getByRole('region', { name: 'm2' });
  for (const fact of ['Healthy', 'v1.', 'env=prod', '3 of 3 ready', '6 / 12 cores', '16 / 48 GiB', '6 running', '2 failing']) {
    await expect(m2).toContainText(fact);
  }
  await expect(row(page, 'CrashLoopBackOff')).toHaveCount(2);
  await expect(row(page, 'Insufficient memory')).toContainText('reports-');
  await expect(row(page, '0/1 ready')).toContainText('recommender');
  await expect(page.locator('.notice')).toHaveCount(0);
  await inspect(page, 'fleet');
});

test('browsing filters and sorts by the URL, and Back undoes each step', async ({ page, open }) => {
  await open('/browse/pods');
  await expect(page.getByRole('columnheader')).toHaveText(['Name', 'Cluster', 'Namespace', 'Ready', 'Status', 'Restarts', 'Age']);
  await inspect(page, 'browse');
  const rows = page.getByRole('row').filter({ has: page.getByRole('link') });
  await page.getByLabel('Cluster', { exact: true }).selectOption('m2');
  await expect(rows).toHaveCount(8);
  await page.getByRole('button', { name: 'Restarts' }).click();
  await page.getByRole('button', { name: 'Restarts' }).click();
  await page.getByLabel('Label selector').fill('app in (checkout, coredns)');
  await page.keyboard.press('Enter');
  await expect(rows).toHaveText([/checkout/, /checkout/, /coredns/, /coredns/]);
  await page.reload();
  await expect(rows).toHaveCount(4);
  await page.goBack();
  await expect(rows).toHaveCount(8);
  await expect(page.getByLabel('Label selector')).toHaveValue('');

  await page.getByRole('link', { name: 'Databases' }).click();
  await expect(page.getByRole('columnheader', { name: 'Engine' })).toBeVisible();
  await expect(rows).toHaveText([/orders.*postgres.*16\.6.*Degraded/]);
  await page.getByRole('searchbox').fill('100% +none&such');
  await expect(page.getByText('No Databases match')).toBeVisible();
  await expect(page.getByRole('searchbox')).toHaveValue('100% +none&such');
  await inspect(page, 'empty');
});

test('a long list draws only the rows in view, and follows changes', async ({ page, open }) => {
  await open('/browse/configmaps?namespace=many');
  const table = page.getByRole('table');
  await expect(table).toHaveAttribute('aria-rowcount', '451');
  await table.evaluate((element) => element.scrollTo(0, element.scrollHeight));
  await expect(row(page, 'item-449')).toBeVisible();
  expect(await page.getByRole('row').count()).toBeLessThan(60);

  await page.addInitScript('window.setInterval = () => 0'); // no polling, so that only a watch can refresh the page
  await page.reload();
  await expect(table).toHaveAttribute('aria-rowcount', '451');
  await kubectl('m3', 'create', 'configmap', '-n', 'many', 'a-new-one');
  await expect(row(page, 'a-new-one')).toBeVisible();
  const lines = await exported(page);
  expect([lines.length, lines[0]]).toEqual([452, 'Name,Cluster,Namespace,Data,Age']);
  await kubectl('m3', 'delete', 'configmap', '-n', 'many', 'a-new-one');
  await expect(row(page, 'a-new-one')).toHaveCount(0);
});

test('search takes words and CEL, points at a mistake, groups and exports', async ({ page, open }) => {
  await open('/search');
  await expect(page.getByText('Try one')).toBeVisible();
  const ask = async (question: string) => {
    await page.getByRole('searchbox').fill(question);
    await page.keyboard.press('Enter');
  };
  await ask('coredns 1.11');
  await expect(row(page, 'Deployment')).toHaveText([/coredns.*m2/]);
  await inspect(page, 'search');

  await page.getByLabel('Kind', { exact: true }).selectOption('pods');
  await ask("checkout where cells.Status != 'Running' && objct.kind == 'Pod'");
  await expect(page.getByRole('alert').locator('mark')).toHaveText('objct');
  await inspect(page, 'mistake');
  await ask("checkout where cells.Status != 'Running'");
  await expect(row(page, 'checkout-')).toHaveText([/CrashLoopBackOff/, /CrashLoopBackOff/]);
  await ask("object.spec.nodName == 'x'");
  await expect(page.getByText(/no such key: nodName/i)).toBeVisible();

  await open('/search');
  await page.getByRole('link', { name: 'Which images run' }).click();
  await expect(page.getByRole('listitem').first()).toHaveText(/registry.example\/\S+4$/);
  await inspect(page, 'groups');
  await open('/search?kind=pods&q=notes&group=object.metadata.annotations.formula');
  await expect(page.getByRole('listitem')).toHaveCount(1);
  expect(await exported(page)).toEqual(['value,count', "'=1+1,1"]);
});

test('a cell of the drift matrix opens the diff', async ({ page, open }) => {
  await open('/drift?baseline=m1');
  await expect(row(page, 'data/reports').getByRole('button')).toHaveText([/baseline/, /missing/, /missing/]);
  await inspect(page, 'drift');
  await row(page, 'default/web').getByRole('button').nth(1).click();
  await page.reload();
  const image = page.getByRole('dialog').locator('.field', { hasText: 'containers[name=app].image' });
  await expect(image.locator('del, ins')).toHaveText(['registry.example/web:2.4.1', 'registry.example/web:2.3.8']);
  await inspect(page, 'diff');
  await page.goBack();
  await expect(page.getByRole('dialog')).toHaveCount(0);
});

test('the keyboard alone leads from the fleet to an object', async ({ page, open }) => {
  await open('/');
  await expect(page.getByRole('heading', { name: 'Fleet' })).toBeVisible();
  await page.keyboard.type('gb');
  await expect(page.getByRole('table', { name: 'Pods' })).toBeVisible();
  await page.keyboard.type('/notes');
  await expect(page.getByRole('row')).toHaveCount(2);
  await page.getByRole('table').press('ArrowDown');
  await page.keyboard.press('Enter');
  await expect(page).toHaveURL(/\/object\/m1\/pods\/default\/notes$/);

  await page.getByRole('button', { name: 'Switch between light and dark' }).press('Enter');
  await page.reload();
  await expect(page.locator('html')).toHaveCSS('color-scheme', 'dark');
});
