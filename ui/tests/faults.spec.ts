import { control, expect, inspect, kubectl, row, tab, test } from './fleet';

test('a member that dies is shown as stale until it returns', async ({ page, open }) => {
  await open('/');
  const m2 = page.getByRole('region', { name: 'm2' });
  await expect(m2).toContainText('2 failing');
  let whileDown: string;
  await control('m2/stop');
  try {
    // The page knows a warning of staleness only by these words.
    await expect(m2).toContainText(/The data of cluster m2 is \w+ old/);
    const ages = (await page.getByRole('main').innerText()).match(/m2 is \w+ old|Stale for/g)!;
    expect(ages, 'the notice and the tile have one age').toEqual([ages[0], ages[0]]);
    await expect(row(page, /checkout.*CrashLoopBackOff.*m2 as last seen/)).toBeVisible();
    whileDown = new Date().toISOString();
    await expect(m2).toContainText('2 failing');
    await expect(m2.locator('.connection')).not.toHaveAttribute('data-state', 'connected');
    await expect(m2.locator('header .status')).toHaveText(/\d problem/);
    await expect(page.getByText('Stale: m2')).toBeVisible();
    await inspect(page, 'stale');
    await page.getByRole('link', { name: 'Drift' }).click();
    await expect(row(page, 'default/web').getByRole('button').nth(1)).toHaveText('unknown');
    await page.getByLabel('Baseline').selectOption('m2');
    await expect(row(page, 'default/web').getByRole('button')).toHaveText([/no baseline/, 'unknown', /no baseline/]);
    await open('/search?q=web');
    await expect(page.getByText('Stale: m2')).toBeVisible();
    await expect(page.getByText('Only what is cached already was searched')).toBeVisible();
    const review = page.waitForResponse(/selfsubjectaccessreviews/);
    await open('/object/m2/deployments.apps/default/web');
    await review;
    await expect(page.getByRole('region', { name: 'Containers' })).toBeVisible();
    await expect(page.getByText('Read-only')).toHaveCount(0);
    await tab(page, 'Related').click();
    await expect(page.getByText('A solid line leads')).toBeVisible();
    await expect(page.getByText('The data of cluster m2')).toHaveCount(1);

    await open('/workload/deployments.apps/data/reports');
    await expect(page.getByText('Could not be seen, and may be there: m2.')).toBeVisible();
    await expect(page.getByText('Missing in m3.')).toBeVisible();
    await open('/workload/deployments.apps/default/web');
    await expect(row(page, 'as last seen')).toHaveText([/m2.*Not fully checked/]);
    await inspect(page, 'workload-stale');
    await page.getByRole('link', { name: 'Logs' }).click();
    await expect(page.getByRole('status').filter({ hasText: 'Could not be read: 4 containers' })).toContainText(
      /m2 web-.*still trying/,
    );
    await expect(page.getByRole('region', { name: 'Log' })).toContainText('m1 web-');
    await inspect(page, 'merged-stale');
    await page.keyboard.press('Control+k');
    await page.keyboard.type('web');
    await expect(page.getByText('The search was partial in m2')).toBeVisible();
    await open('/drift');
  } finally {
    await control('m2/start');
  }
  await expect(row(page, 'default/web').getByRole('button').nth(1)).not.toHaveText('unknown');
  await page.getByRole('link', { name: 'Fleet' }).click();
  await expect(m2).toContainText(/\d problem/);
  await expect(m2).toHaveAttribute('data-stale', 'false');
  await expect(m2).not.toContainText('Stale');
  // In the past m2 also lacks kinds, so only the words of a warning say that it is stale.
  await open(`/inventory/security?at=${whileDown}`);
  await expect(page.getByRole('status').filter({ hasText: 'Stale: m2' })).toContainText('may be shown as it was at');
  // The server names the outage first, since it is newer. The page leads with what the record lacks most.
  await open('/changes?since=1d&namespace=data');
  await expect(page.getByRole('status').filter({ hasText: 'Not all of this time is recorded' })).toHaveText(
    /^Not all of this time is recorded\. The history[^:]* (begins at|is missing).*gap/,
  );
});

test('the page keeps its rows while the server is down, and reconnects by itself', async ({ page, open }) => {
  await open('/browse/services?cluster=m1');
  await expect(row(page, 'checkout')).toBeVisible();
  await control('server/stop');
  try {
    await expect(page.getByText('Disconnected')).toBeVisible();
    await expect(row(page, 'checkout')).toBeVisible();
    await inspect(page, 'disconnected');
    await kubectl('m1', 'create', 'service', 'clusterip', 'meanwhile', '--tcp=80');
  } finally {
    await control('server/start');
  }
  await expect(row(page, 'meanwhile')).toBeVisible();
  await expect(page.getByText('Disconnected')).toHaveCount(0);
});

test('a frozen server is not called live', async ({ page, open }) => {
  await open('/browse/services?cluster=m1');
  await expect(row(page, 'checkout')).toBeVisible();
  await control('server/freeze');
  try {
    await expect(page.getByText('The server is not answering')).toBeVisible({ timeout: 20_000 });
    await expect(page.getByText('Live', { exact: true })).toHaveCount(0);
  } finally {
    await control('server/thaw');
  }
  await expect(page.getByText('Live', { exact: true })).toBeVisible();
});
