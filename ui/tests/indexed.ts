import { expect, exported, inspect, kubectl, row, tab, test } from './fleet';

// In each of m1 and m2 the namespace has the Deployment web, which is cached, and its ReplicaSet and three pods, which are in OpenSearch.
const namespace = process.env.FLEETLENS_NAMESPACE!;

test('kinds in OpenSearch are browsed, found, judged and followed like the others', async ({ page, open }) => {
  const notices = page.locator('main > .notice');
  await open(`/browse/pods?namespace=${namespace}`);
  await expect(row(page, 'web-')).toHaveCount(6);
  await page.getByRole('button', { name: 'Status' }).click();
  await expect(row(page, 'web-').last()).toContainText('Running');
  expect(await exported(page)).toHaveLength(7);
  // These kinds cannot be watched, and a change still shows well before the poll of all views.
  await kubectl('m1', 'delete', 'pod', '-n', namespace, 'web-m1');
  await expect(row(page, 'web-')).toHaveCount(5, { timeout: 12_000 });
  await expect(notices).toHaveCount(0);

  await open(`/search?q=web&namespace=${namespace}`);
  await expect(row(page, 'Deployment')).toHaveCount(2);
  await inspect(page, 'indexed-search');
  await page.getByRole('status').getByRole('link', { name: 'Pods' }).click();
  await expect(row(page, 'web-')).toHaveCount(5);

  await page.keyboard.press('Control+k');
  await page.keyboard.type(`${namespace}/web-a@m1`);
  await page.getByRole('option', { name: /^web-a Pod/ }).click();
  await expect(page.getByRole('region', { name: 'Containers' })).toContainText('Running');
  await tab(page, 'Related').click();
  await expect(page.getByRole('list', { name: 'Related objects' })).toContainText('ReplicaSet');
  await tab(page, 'Overview').click();
  await page.getByRole('link', { name: 'Deployment web' }).click();
  await expect(page.getByRole('region', { name: 'Copies' }).locator('tbody tr')).toHaveText([
    /m1.*nginx:1\.20/,
    /m2.*nginx:1\.21/,
  ]);
  await inspect(page, 'indexed-workload');
  await expect(page.getByText(/is not known|Not every pod/)).toHaveCount(0);
  await page.getByRole('link', { name: 'Logs', exact: true }).click();
  await expect(page.getByText('Streaming 2 of 2 containers')).toBeVisible();

  await open(`/inventory?namespace=${namespace}`);
  await expect(row(page, 'nginx')).toHaveText([/1\.20.*m1 \(2\)/, /1\.21.*m2 \(3\)/]);
  await open(`/inventory/security?level=restricted&namespace=${namespace}`);
  await expect(row(page, 'Deployment').first()).toContainText('security/restricted');
  await open(`/drift?kind=replicasets.apps&namespace=${namespace}`);
  await expect(row(page, 'web-1')).toContainText('1 field');
  await open(`/?namespace=${namespace}`);
  await expect(page.getByRole('region', { name: 'm2' })).toContainText(/1 running/);
  await inspect(page, 'indexed-fleet');
  await expect(page.getByText('Missing:')).toHaveCount(0);
});
