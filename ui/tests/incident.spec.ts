import type { Page, WebSocketRoute } from '@playwright/test';
import { execFileSync } from 'node:child_process';
import { gzipSync } from 'node:zlib';
import { button, dashboardOf, expect, exported, fleet, inspect, kubectl, row, test, visit } from './fleet';

const fleetlens = (...args: string[]) =>
  JSON.parse(execFileSync(fleet().fleetlens, [...args, '--kubeconfig', fleet().kubeconfigs.admin!, '-o', 'json']).toString());

const options = (page: Page) => page.getByRole('listbox', { name: 'Places' }).getByRole('option');

async function jump(page: Page, text: string) {
  await expect(page.locator('.kinds a').first()).toBeVisible(); // the button is drawn a moment before its key is listened for
  await page.keyboard.press('Control+k');
  await page.keyboard.type(text);
}

test('tiles are grouped and filtered by the URL, and a problem leads to its change and its workload', async ({ page, open }) => {
  await open('/?group=env&tiles=small');
  const groups = page.locator('.tile-group');
  await expect(groups.filter({ hasText: 'env=prod' }).getByRole('link')).toHaveText([/m2.*2 problems/, /m1.*1 problem/]);
  await expect(groups.filter({ hasText: 'env=staging' }).getByRole('link')).toHaveClass([/bad/]);
  await inspect(page, 'fleet-small');
  await page.getByRole('searchbox').fill('us-east');
  await expect(groups.getByRole('link')).toHaveText([/m2/]);
  await groups.getByRole('link').click();
  await expect(page.getByRole('region', { name: 'm2' })).toContainText('Connected');
  await expect(row(page, 'recommender')).toHaveCount(0);

  const { lastChange } = fleetlens('problems', '-c', 'm2').find(({ kind }: { kind: string }) => kind === 'Deployment');
  const crashing = row(page, 'CrashLoopBackOff');
  await expect(crashing.locator('.last-change')).toHaveAttribute('href', new RegExp(`^/changes\\?id=${lastChange.id}`));
  await crashing.getByRole('link', { name: 'checkout', exact: true }).click();
  await expect(page).toHaveURL(/\/workload\/deployments.apps\/default\/checkout$/);

  await open('/?reason=Unschedulable');
  await expect(page.getByRole('region', { name: 'Broken objects' }).locator('tbody tr')).toHaveText([/reports/]);
  await page.getByRole('group', { name: 'Reasons' }).getByRole('button', { name: 'Degraded 1' }).click();
  await expect(row(page, 'orders')).toBeVisible();

  await open('/?namespace=kube-system');
  await expect(page.getByText('Nothing is broken in kube-system')).toBeVisible();
  await expect(page.getByRole('region', { name: 'm2' })).toContainText('Healthy in kube-system');
  await inspect(page, 'fleet-well');

  await open('/?namespace=kube-sistem');
  await expect(page.getByText('no cluster has the namespace "kube-sistem"')).toBeVisible();
  await expect(page.getByRole('region', { name: 'm2' })).toContainText('No such namespace');
});

test('a workload shows its version, health and drift in each cluster, and one log for all', async ({ page, open }) => {
  await open('/drift');
  await page.getByRole('link', { name: 'checkout' }).click();
  const copies = page.getByRole('region', { name: 'Copies' }).locator('tbody tr');
  await expect(copies).toHaveText([
    /^m2.*CrashLoopBackOff.*0\/2.*checkout:1\.9\.0.*baseline.*ago/,
    /^m1.*No problem.*2\/2.*checkout:1\.9\.0.*baseline.*ago/,
    /^m3.*No problem.*1\/1.*checkout:1\.10\.0.*fields.*ago/,
  ]);
  await expect(page.getByRole('list', { name: 'Versions' }).getByRole('listitem')).toHaveText([/1\.9\.0m1, m2/, /1\.10\.0m3/]);
  await inspect(page, 'workload');
  await copies.getByRole('button', { name: 'fields' }).click();
  await expect(page.getByRole('dialog').locator('ins', { hasText: 'checkout:1.10.0' })).toBeVisible();
  await page.keyboard.press('Escape');

  await page.getByRole('link', { name: 'Logs', exact: true }).click();
  const log = page.getByRole('region', { name: 'Log' });
  for (const cluster of ['m1', 'm2', 'm3']) await expect(log).toContainText(`${cluster} checkout-`);
  await inspect(page, 'merged');
  await page.getByRole('searchbox').fill('m3 checkout');
  await expect(log).not.toContainText('m1');
  await log.getByRole('link').first().click();
  await page.getByRole('link', { name: 'Deployment checkout' }).click();
  await expect(copies).toHaveCount(3);

  await open('/workload/deployments.apps/data/reports');
  await expect(page.getByText('Missing in m2, m3.')).toBeVisible();
  await open('/workload/deployments.apps/data/nothing');
  await expect(page.getByText('No cluster has this Deployment')).toBeVisible();
});

test('the merged log reads the end of a run that it was cut from, and says where lines are lost', async ({ page, open }) => {
  // The pods are real. Their restarts and their logs are made up, since only a node has those.
  let restarts = 0;
  const restartUntil = (count: number) => {
    restarts = count;
    // The page asks for the pods again when one of them changes.
    return kubectl('m3', 'annotate', '--overwrite', 'pods', '-l', 'app=checkout', `restarts=${count}`);
  };
  await page.route('**/queries*', async (route) => {
    const response = await route.fetch();
    const json = await response.json();
    for (const { columns } of json.status.rows ?? []) {
      for (const container of columns?.containers ?? []) Object.assign(container, { restarts, hasPrevious: restarts > 0 });
    }
    await route.fulfill({ response, json });
  });
  let followed: WebSocketRoute | undefined;
  let isRotated = false;
  await page.routeWebSocket(/\/log\?/, (socket) => {
    if (isRotated) return socket.send(Buffer.from('2026-01-01T00:09:00Z later\n'));
    const isPrevious = socket.url().includes('previous=true');
    const run = restarts - Number(isPrevious);
    socket.send(Buffer.from(`2026-01-01T00:0${run}:00Z start${run}\n`));
    if (!isPrevious) return void (followed = socket);
    socket.send(Buffer.from(`2026-01-01T00:0${run}:01Z end${run}\n`));
    void socket.close({ code: 1000 });
  });
  await open('/workload/deployments.apps/default/checkout/logs?cluster=m3');
  const lines = page.getByRole('region', { name: 'Log' }).locator('> div > div');
  await expect(lines).toHaveText([/start0/]);
  await restartUntil(1);
  await expect(lines).toHaveText([/start0/, /end0/, /start1/]);
  await restartUntil(3);
  await expect(lines).toHaveText([/start0/, /end0/, /start1/, /may be missing/, /start2/, /end2/, /start3/]);
  isRotated = true;
  await followed!.close({ code: 1000 });
  await expect(lines).toHaveText([/start0/, /end0/, /start1/, /restarted/, /start2/, /end2/, /start3/, /was rotated/, /later/]);
  await page.getByRole('searchbox').fill('later');
  await expect(lines).toHaveCount(1);
  await expect(page.getByText('Lines may be missing: 1 container.')).toBeVisible();
  await page.unrouteAll({ behavior: 'ignoreErrors' });
});

test('with few rights, nothing unseen passes, and a pod still says why it fails', async ({ page }) => {
  const dashboard = dashboardOf('reader');
  try {
    await visit(page, await dashboard.link(), '/workload/deployments.apps/default/web');
    await expect(row(page, /^m1/)).toContainText('Not fully checked');
    await expect(page.getByText('Could not be seen, and may be there: m2, m3.')).toBeVisible();
    await inspect(page, 'workload-restricted');
    await page.getByRole('link', { name: 'Logs' }).click();
    await expect(page.getByRole('status').filter({ hasText: 'Could not be read: 3 containers' })).toContainText('pods/log');

    await page.goto(new URL('/inventory/upgrade', page.url()).href);
    await expect(page.getByRole('list', { name: 'Verdicts' }).getByRole('link')).toHaveText(Array(3).fill(/Unknown/));
    await expect(page.getByText('Not checked.')).toBeVisible();
    await expect(page.getByText('No findings in what could be read')).toBeVisible();
    await inspect(page, 'upgrade-restricted');
    await page.getByRole('link', { name: 'Images' }).click();
    await expect(page.getByText('No access: m2, m3')).toBeVisible();
    const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Export CSV').click()]);
    expect(download.suggestedFilename()).toBe('images-partial.csv');

    await page.goto(new URL('/?namespace=default', page.url()).href);
    await jump(page, 'deploy/web');
    await expect(page.getByRole('dialog').getByRole('status')).toContainText(/partial in m2, m3.*only in default/);
    await expect(options(page).first()).toContainText('Deployment');

    const pod = await kubectl('m1', 'get', 'pods', '-n', 'data', '--field-selector=status.phase=Pending', '-o', 'name');
    await page.route('**/queries*', (route) => route.fulfill({ status: 403, json: { message: 'no queries for you' } }));
    await page.goto(new URL(`/object/m1/pods/data/${pod.trim().slice('pod/'.length)}`, page.url()).href);
    await expect(page.getByRole('region', { name: 'What is wrong' })).toContainText(/Unschedulable.*Insufficient memory/);
  } finally {
    await dashboard.stop();
  }
});

test('a crashing pod starts with its exit code and its last lines', async ({ page, open }) => {
  await open('/browse/pods?cluster=m2&q=checkout');
  await page
    .getByRole('link', { name: /^checkout-/ })
    .first()
    .click();
  const verdict = page.getByRole('region', { name: 'Overview' }).locator('> :first-child');
  await expect(verdict).toContainText(/CrashLoopBackOff.*exited with 1.*7 restarts.*no primary has been elected/s);
  await expect(verdict).toContainText('Part of the problem of Deployment checkout');
  await inspect(page, 'crashing');
  await verdict.getByRole('link', { name: 'All that this run wrote' }).click();
  await expect(page.getByLabel('Previous run')).toBeChecked();
});

test('the inventory has what the commands have, and checks only when asked', async ({ page, open }) => {
  const record = {
    name: 'shop',
    version: 3,
    info: { status: 'failed' },
    chart: { metadata: { name: 'store', version: '1.2.3' } },
  };
  const secret = (name: string, ...flags: string[]) => kubectl('m3', 'create', 'secret', 'generic', name, '-n', 'many', ...flags);
  const release = gzipSync(JSON.stringify(record)).toString('base64');
  await secret('sh.helm.release.v1.shop.v3', '--type=helm.sh/release.v1', `--from-literal=release=${release}`);
  await kubectl(
    'm3',
    ...'label secret -n many sh.helm.release.v1.shop.v3 owner=helm name=shop version=3 status=failed'.split(' '),
  );
  await secret('garbled', '--type=kubernetes.io/tls', '--from-literal=tls.crt=x', '--from-literal=tls.key=x');

  await open('/inventory?namespace=kube-system');
  await expect(row(page, 'coredns')).toHaveText([/1\.11\.3.*m2 \(2\)/, /1\.12\.1.*m1 \(2\).*m3 \(1\)/]);
  await inspect(page, 'images');
  const uses: { image: string; repository: string; version: string; clusters: object }[] = fleetlens(
    'images',
    '-n',
    'kube-system',
  );
  expect((await exported(page)).slice(1)).toEqual(
    uses.flatMap(({ image, repository, version, clusters }) =>
      Object.entries(clusters).map((use) => [image, repository, version, ...use].join()),
    ),
  );
  await page.getByRole('link', { name: 'm1 (2)' }).click();
  await expect(row(page, 'coredns-')).toHaveCount(2);

  await open('/inventory/releases');
  await expect(row(page, 'shop')).toHaveText([/many.*store 1\.2\.3.*failed.*m3 rev\. 3/]);
  await inspect(page, 'releases');
  await page.getByRole('link', { name: 'Certificates' }).click();
  await expect(row(page, 'garbled')).toContainText('certificates/tls-secret');

  await page.getByRole('link', { name: 'Upgrade' }).click();
  const verdicts = page.getByRole('list', { name: 'Verdicts' }).getByRole('link');
  await expect(verdicts).toHaveText([/m1 Ready/, /m2 Ready/, /m3 Ready/]);
  await page.getByLabel('Target version').fill('soon');
  await page.keyboard.press('Enter');
  await expect(page.getByRole('alert')).toContainText('soon');
  await page.getByLabel('Target version').fill('1.39');
  await page.keyboard.press('Enter');
  await expect(verdicts.first()).toContainText('Blocked');
  await inspect(page, 'upgrade');

  let checks = 0;
  page.on('request', (request) => void (request.postData()?.includes('"check"') && checks++));
  await page.clock.install();
  await open('/inventory/security?level=restricted&namespace=kube-system');
  await expect(row(page, 'coredns')).toHaveText([/security\/restricted.*m1.*m2.*m3/]);
  expect(await exported(page)).toHaveLength(1 + fleetlens('check', 'security', '--level=restricted', '-n', 'kube-system').length);
  await page.clock.fastForward('02:00');
  await inspect(page, 'security');
  expect(checks).toBe(1);
  await page.getByRole('button', { name: 'As of' }).click();
  await expect.poll(() => checks).toBe(2);
});

test('the past has no connections and no logs', async ({ page, open }) => {
  await open('/');
  await expect(page.getByRole('region', { name: 'm2' })).toContainText('2 failing');
  const at = `?at=${new Date().toISOString()}`;
  await open(`/${at}`);
  await expect(page.getByRole('heading', { name: 'Broken then' })).toBeVisible();
  await expect(page.getByRole('region', { name: 'm2' })).toContainText('2 failing');
  await expect(page.locator('.connection')).toHaveCount(0);
  const unchecked = page.getByRole('status').filter({ hasText: 'Not checked for problems' });
  await expect(unchecked).toHaveText(/^Not checked for problems\. (Up to )?\d+ kinds in m1, m2, m3\.$/, { useInnerText: true });
  await unchecked.locator('summary').click();
  await expect(unchecked).toContainText('not recorded at that time', { useInnerText: true });
  await page.getByRole('link', { name: 'checkout', exact: true }).click();
  await expect(row(page, /^m2/)).toContainText('CrashLoopBackOff');
  await expect(page.getByRole('link', { name: /Logs|What it logged/ })).toHaveCount(0);
  await open(`/workload/deployments.apps/default/checkout/logs${at}`);
  await expect(page.getByText('Logs are not recorded')).toBeVisible();
  await open(`/inventory/upgrade${at}`);
  await expect(page.getByText('This is not recorded')).toBeVisible();
});

test('Ctrl-K jumps to a view, a cluster, a kind or an object, and says when it is cut', async ({ page, open }) => {
  await open('/drift');
  for (const [text, url] of Object.entries({
    changes: '/changes',
    m3: '/?cluster=m3',
    cm: '/browse/configmaps',
    'checkout ': '/workload/deployments.apps/default/checkout',
    'svc/web@m2': '/object/m2/services/default/web',
  })) {
    await jump(page, text);
    await page.keyboard.press('Enter');
    await expect(page).toHaveURL(new URL(url, page.url()).href);
  }

  await page.keyboard.press('Meta+k');
  await page.keyboard.type('cm/item');
  await expect(page.getByText('Not all of the 450 objects')).toBeVisible();
  await page.getByRole('combobox', { name: 'An object' }).fill('orders');
  await expect(options(page)).toHaveText([/Database.*m1/, /Database.*m2/, /Open in Search/]);
  await page.keyboard.press('ArrowDown');
  await expect(page.getByRole('combobox', { name: 'An object' })).toHaveAttribute(
    'aria-activedescendant',
    (await options(page).nth(1).getAttribute('id'))!,
  );
  await inspect(page, 'jump');
  await page.keyboard.press('Escape');

  await page.setViewportSize({ width: 420, height: 768 });
  await button(page, 'Jump to').click();
  await options(page).filter({ hasText: 'Helm releases' }).click();
  await expect(page).toHaveURL(/\/inventory\/releases$/);
});
