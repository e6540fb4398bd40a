import type { Route } from '@playwright/test';
import { execFileSync } from 'node:child_process';
import type { Problem, QuerySpec } from '../src/api/types';
import { quantity, rounded } from '../src/lib/format';
import { expect, exported, fleet, inspect, kubectl, row, test } from './fleet';

test("the fleet shows each member's numbers, and what is broken", async ({ page, open }) => {
  await open('/');
  const m2 = page.getByRole('region', { name: 'm2' });
  for (const fact of ['2 problems', 'v1.', 'env=prod', '3 of 3 ready', '6 / 12 cores', '16 / 48 GiB', '6 running', '2 failing']) {
    await expect(m2).toContainText(fact);
  }
  await expect(row(page, 'CrashLoopBackOff')).toHaveText([/checkout.*Deployment.*2 Pods, 1 Service/]);
  await expect(row(page, 'Insufficient memory')).toContainText('reports');
  await expect(row(page, '0/1 ready')).toContainText('recommender');
  const table = execFileSync(fleet().fleetlens, ['problems', '--kubeconfig', fleet().kubeconfigs.admin!, '-o', 'json']);
  const roots: Problem[] = JSON.parse(table.toString()).filter(({ root }: Problem) => !root);
  await expect(page.getByRole('region', { name: 'Broken objects' }).locator('tbody tr')).toContainText(
    roots.map(({ message }) => message!),
  );
  await expect(page.locator('.notice')).toHaveCount(0);
  await inspect(page, 'fleet');

  // Of m3's 4.25 cores, 1.25 are an init container's and a runtime's overhead.
  await expect(page.getByRole('region', { name: 'm3' })).toContainText('4.25 / 8 cores');
  const capacity = execFileSync(fleet().fleetlens, ['capacity', '--kubeconfig', fleet().kubeconfigs.admin!, '-o', 'json']);
  const usages = JSON.parse(capacity.toString());
  expect(usages).toHaveLength(3);
  for (const { cluster, requested, allocatable } of usages) {
    const share = (name: string, size: number) =>
      [requested, allocatable].map((all) => rounded(quantity(all[name]) / size)).join(' / ');
    await expect(page.getByRole('region', { name: cluster })).toContainText(
      `CPU${share('cpu', 1)} coresMemory${share('memory', 2 ** 30)} GiB`,
    );
  }

  await page.setViewportSize({ width: 420, height: 600 });
  await expect(page.getByRole('heading', { name: 'Broken now' })).toBeInViewport();
  await page.getByRole('button', { name: /\d critical/ }).click();
  await expect(m2).toBeInViewport();
});

test('the fleet asks only what a change calls for, one at a time, and says when its numbers are old', async ({ page, open }) => {
  // With polling on, a member that is slow to answer a first access review is asked again.
  await open('/');
  const m2 = page.getByRole('region', { name: 'm2' });
  await expect(m2).toContainText('6 / 12 cores');
  await page.goto(new URL('/search', page.url()).href);

  const asked: QuerySpec[] = [];
  const times = (test: (spec: QuerySpec) => unknown) => asked.filter(test).length;
  const isCount = (spec: QuerySpec) => spec.problems;
  let answer = (route: Route): unknown => route.continue();
  await page.route('**/queries', (route) => {
    const { spec } = route.request().postDataJSON();
    asked.push(spec);
    return isCount(spec) ? answer(route) : route.continue();
  });
  await page.addInitScript('window.setInterval = () => 0'); // no polling, so that only a watch can refresh the page
  let step = 0;
  const changeAPod = () => kubectl('m1', 'annotate', '--overwrite', 'pod', 'notes', `step=${step++}`);
  await open('/');
  await expect(m2).toContainText('6 / 12 cores');
  await expect(row(page, 'CrashLoopBackOff')).toHaveCount(1);

  const held: Route[] = [];
  const before = times(isCount);
  answer = (route) => held.push(route);
  await changeAPod();
  await expect.poll(() => times(isCount)).toBe(before + 1);
  for (const _ of [1, 2, 3]) await changeAPod();
  expect(times(isCount)).toBe(before + 1);

  answer = (route) => route.fulfill({ status: 504, json: { message: 'the query took too long' } });
  await Promise.all(held.map(answer));
  await expect(page.getByRole('status').filter({ hasText: /Not refreshed since .*Problems/ })).toContainText('took too long');
  await expect(page.getByRole('heading', { name: 'Broken when last checked' })).toBeVisible();
  await expect(m2).toHaveAttribute('data-stale', 'true');
  await expect(m2).toContainText('2 failing');
  await inspect(page, 'old');

  answer = (route) => route.continue();
  await changeAPod();
  await expect(m2).toHaveAttribute('data-stale', 'false');
  const sums = asked.filter((spec) => spec.fieldSelector).map((spec) => JSON.stringify(spec));
  expect(sums).toEqual([...new Set(sums)]);
});

test('an error stays on the page while its question is asked again', async ({ page, open }) => {
  let asked = 0;
  await page.route('**/queries', (route) => asked++ === 0 && route.fulfill({ status: 503, json: { message: 'not yet' } }));
  await page.route('**/queries', (route) =>
    route.request().postData()!.includes('services') ? route.fallback() : route.continue(),
  );
  await open('/browse/services');
  await expect.poll(() => asked).toBe(2);
  await expect(page.getByRole('alert')).toContainText('not yet');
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
  await page.getByRole('link', { name: 'item-449' }).click();
  await expect(page.getByRole('heading', { name: 'item-449' })).toBeVisible();
  await page.goBack();
  await expect(row(page, 'item-449')).toBeInViewport();

  // A page that cannot be refreshed says so, though the first can be.
  await page.route('**/queries', (route) =>
    route.request().postDataJSON().spec.offset ? route.fulfill({ status: 504, json: { message: 'too slow' } }) : route.continue(),
  );
  await kubectl('m3', 'create', 'configmap', '-n', 'many', 'passing');
  await expect(page.getByRole('status').filter({ hasText: 'Not refreshed' })).toContainText(/too slow/i);
  await kubectl('m3', 'delete', 'configmap', '-n', 'many', 'passing');
  await page.unroute('**/queries');

  await page.addInitScript('window.setInterval = () => 0'); // no polling, so that only a watch can refresh the page
  await open('/browse/configmaps?namespace=many&cluster=m3');
  await expect(table).toHaveAttribute('aria-rowcount', '451');
  await kubectl('m3', 'create', 'configmap', '-n', 'many', 'a-new-one');
  await expect(row(page, 'a-new-one')).toBeVisible();
  const lines = await exported(page);
  expect([lines.length, lines[0]]).toEqual([452, 'Name,Cluster,Namespace,Data,Age,Created']);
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
  expect(await exported(page, 'Export counts')).toEqual(['value,count', "'=1+1,1"]);
  expect(await exported(page)).toEqual([
    expect.stringMatching(/^Name,.*,Created,value$/),
    expect.stringMatching(/^notes,m1,.*Z,'=1\+1$/),
  ]);
});

test('a bar leads to as many objects as it counts', async ({ page, open }) => {
  for (const group of ['object.spec.containers.map(c, c.image)', "podRequest(object, 'cpu')", 'kind, namespace, status']) {
    await open(`/search?${new URLSearchParams({ kind: 'pods', cluster: 'm2', group })}`);
    const bar = page.getByRole('listitem').first();
    const count = await bar.locator('.number').innerText();
    await bar.click();
    await expect(page.getByRole('table')).toHaveAttribute('aria-rowcount', String(Number(count) + 1));
  }
});

test("one kind's sort does not follow to another, and a kind is found by its short name", async ({ page, open }) => {
  await open('/search?kind=pods&sort=Restarts');
  await page.getByLabel('Kind', { exact: true }).selectOption('deployments.apps');
  await expect(page.getByRole('columnheader', { name: 'Up-to-date' })).toBeVisible();
  await open('/browse/services?sort=-Restarts');
  await page.getByRole('button', { name: 'Clear the sort by Restarts' }).click();
  await expect(page.getByRole('table')).toBeVisible();
  await page.getByLabel('Find a kind').fill('pvc');
  await expect(page.locator('.kinds a')).toHaveText(['PersistentVolumeClaims']);
});

test('ascending age is youngest first, for several kinds as for one', async ({ page, open }) => {
  for (const name of ['aged-a', 'aged-b']) {
    const second = Math.floor(Date.now() / 1000);
    await expect.poll(() => Math.floor(Date.now() / 1000)).toBeGreaterThan(second);
    await kubectl('m1', 'create', 'configmap', name);
  }
  for (const path of ['/search?q=aged-', '/browse/configmaps?q=aged-']) {
    await open(path);
    await page.getByRole('button', { name: 'Age', exact: true }).click();
    await expect(row(page, 'aged-')).toHaveText([/aged-b/, /aged-a/]);
  }
});

test('events show their message on a laptop, and are filtered by what they say', async ({ page, open }) => {
  await page.setViewportSize({ width: 1280, height: 720 });
  await open('/browse/events?cluster=m2&q=backoff restarting');
  await expect(page.getByRole('cell', { name: 'Back-off restarting failed' })).toHaveCount(2);
  await expect(page.getByRole('cell', { name: 'Back-off restarting failed' }).first()).toBeInViewport({ ratio: 1 });
  await inspect(page, 'browse-events');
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

  await page.getByLabel('Baseline').selectOption('m2');
  await expect(row(page, 'data/reports').getByRole('button')).toHaveText([/not in m2/, /missing/, /missing/]);
  await row(page, 'data/reports').getByRole('button').first().click();
  await expect(page.getByRole('dialog')).toContainText('The baseline, m2, lacks this object');
  await expect(page.getByRole('dialog')).not.toContainText('the baseline');
});

test('the keyboard alone leads from the fleet to an object', async ({ page, open }) => {
  await open('/');
  await expect(page.getByRole('heading', { name: 'Fleet' })).toBeVisible();
  await page.keyboard.type('gb');
  await expect(page.getByRole('table', { name: 'Pods' })).toBeVisible();
  await page.keyboard.type('/notes');
  await expect(page.getByRole('row')).toHaveCount(2);
  await page.getByRole('searchbox').blur();
  await page.keyboard.press('j');
  await expect(page.getByRole('link', { name: 'notes' })).toBeFocused();
  await page.getByRole('table').press('ArrowDown');
  await page.keyboard.press('Enter');
  await expect(page).toHaveURL(/\/object\/m1\/pods\/default\/notes$/);

  await page.getByRole('button', { name: 'Switch between light and dark' }).press('Enter');
  await page.reload();
  await expect(page.locator('html')).toHaveCSS('color-scheme', 'dark');
});
