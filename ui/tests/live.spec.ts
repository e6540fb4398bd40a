import { readFile, writeFile } from 'node:fs/promises';
import {
  button,
  confirm,
  control,
  expect,
  exported,
  fleet,
  inspect,
  kubectl,
  replaceLine,
  row,
  startDashboard,
  tab,
  test,
  visit,
} from './fleet';

// The member m4 has real controllers, and a kubelet that plays its pods. It is in the fleet for these tests only.
test.beforeAll(() => control('m4/join'));
test.afterAll(() => control('m4/leave'));

const m4 = (command: string, ...more: string[]) => kubectl('m4', ...command.split(' '), ...more);

async function create(...items: object[]) {
  const file = test.info().outputPath('objects.json');
  await writeFile(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await m4('create -f', file);
}

const container = (name: string, tag = '1') => ({ name, image: `registry.example/${name}:${tag}` });
const pod = (name: string, spec: object, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels },
  spec: { containers: [container('app')], ...spec },
});
/** It is suspended, so that no date makes it start a Job. */
const cronJob = (name: string, containers: object[]) => ({
  apiVersion: 'batch/v1',
  kind: 'CronJob',
  metadata: { name },
  spec: {
    schedule: '@yearly',
    suspend: true,
    jobTemplate: { spec: { template: { spec: { restartPolicy: 'Never', containers } } } },
  },
});
/** No scheduler has this name, so such a pod gets no node and keeps the status that a test gives it. */
const unplaced = { schedulerName: 'none' };
const setStatus = (object: string, status: object) => m4(`patch ${object} --subresource=status -p`, JSON.stringify({ status }));

test("a tile and the list of problems follow the server's judgement", async ({ page, open }) => {
  const tile = page.getByRole('region', { name: 'm4' }).locator('header .status');
  const condition = async (type: string, status: string) => {
    await setStatus('node/m4-node', { conditions: [{ type, status }] });
    await page.reload(); // sooner than the poll, since no pod changes
  };
  await open('/');
  await expect(tile).toHaveText('Healthy');
  await condition('Ready', 'False');
  await expect(tile).toHaveText('1 problem');
  await expect(tile).toHaveClass(/bad/);
  await condition('Ready', 'True');
  await condition('DiskPressure', 'True');
  await expect(tile).toHaveClass(/warn/);
  await expect(row(page, 'DiskPressure')).toContainText('m4-node');
  await page.getByRole('region', { name: 'm4' }).getByRole('link', { name: '1 of 1 ready' }).click();
  await expect(row(page, 'm4-node').locator('.status:not(.good)')).toHaveText('Ready');
  await page.goBack();

  const template = (app: string, spec: object) => ({ metadata: { labels: { app } }, spec });
  await create(
    {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: 'failing' },
      spec: {
        backoffLimit: 0,
        template: template('failing', { restartPolicy: 'Never', containers: [container('app', 'crash')] }),
      },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'stalled' },
      spec: {
        progressDeadlineSeconds: 1,
        selector: { matchLabels: { app: 'stalled' } },
        template: template('stalled', { containers: [container('unready')] }),
      },
    },
    pod('gated', { ...unplaced, readinessGates: [{ conditionType: 'example.com/lb' }] }),
  );
  const longAgo = '2020-01-01T00:00:00Z';
  await setStatus('pod/gated', {
    phase: 'Running',
    conditions: [
      { type: 'Ready', status: 'False', message: 'readiness gate example.com/lb is not True', lastTransitionTime: longAgo },
    ],
    containerStatuses: [{ name: 'app', ready: true, state: { running: { startedAt: longAgo } } }],
  });
  await expect(row(page, 'failing')).toContainText('Job');
  await expect(row(page, 'stalled')).toContainText('Deployment');
  await expect(row(page, 'gated')).toContainText('readiness gate');
  await inspect(page, 'judged');
  await condition('DiskPressure', 'False');

  await m4('patch pod -p {"metadata":{"finalizers":["example.com/hold"]}} gated');
  await open('/browse/pods?cluster=m4');
  for (const name of ['stalled-', 'gated'])
    await expect(row(page, name).locator('.status.warn')).toHaveText('Running, not ready');
  await m4('delete pod gated --wait=false');
  await expect(row(page, 'gated')).toContainText('Terminating');
});

test("a pod's summary says why it fails, and its logs start where it is stuck", async ({ page, open }) => {
  await create(
    pod('secretless', { containers: [{ ...container('app'), envFrom: [{ secretRef: { name: 'absent' } }] }] }),
    pod('stuck', { initContainers: [container('schema', 'crash')] }),
    ...['greedy', 'evicted', 'unplaced'].map((name) => pod(name, unplaced)),
  );
  await setStatus('pod/evicted', { phase: 'Failed', reason: 'Evicted', message: 'The node was low on memory.' });
  await setStatus('pod/greedy', {
    phase: 'Running',
    containerStatuses: [
      {
        name: 'app',
        restartCount: 4,
        state: { waiting: { reason: 'CrashLoopBackOff' } },
        lastState: { terminated: { exitCode: 137, reason: 'OOMKilled' } },
      },
    ],
  });
  for (const [name, cause] of Object.entries({
    greedy: 'OOMKilled',
    evicted: 'low on memory',
    secretless: '"absent" not found',
    stuck: 'schema exited with 1',
  })) {
    await open(`/object/m4/pods/default/${name}`);
    await expect(page.getByRole('region', { name: 'Overview' }).locator('.notice').first()).toContainText(cause);
  }
  await expect(page.getByRole('region', { name: 'Containers' }).locator('td:first-child')).toHaveText(['schema init', 'app']);
  await expect(page.getByRole('link', { name: 'm4-node', exact: true })).toBeVisible();
  await expect(page.getByRole('region', { name: 'What is wrong' }).locator('pre')).toContainText(
    'starting registry.example/schema',
  );
  await inspect(page, 'failing');
  await tab(page, 'Logs').click();
  await expect(page.getByRole('region', { name: 'Log' })).toContainText('starting registry.example/schema');
  await page.getByLabel('Container').selectOption('app');
  await expect(page.getByText('Container app has not started')).toBeVisible();
  await open('/object/m4/pods/default/unplaced/logs');
  await expect(page.getByText('The pod has not been given a node')).toBeVisible();
});

test('a long log says that it is cut, gives the rest, and outlasts its pod', async ({ page, open }) => {
  const log = page.getByRole('region', { name: 'Log' });
  await create(pod('chatty', { containers: [container('chatty')] }));
  await open('/object/m4/pods/default/chatty/logs?q=line 0007');
  await expect(page.getByText('Only the last 2,000 lines')).toBeVisible();
  await inspect(page, 'cut');
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download the whole log').click()]);
  expect(await readFile(await download.path(), 'utf8')).toContain('line 0007');
  await button(page, 'Load up to 20,000').click();
  await expect(log).toHaveText('line 0007');
  await expect(page.getByText('Only the last')).toHaveCount(0);

  await m4('delete pod chatty');
  await expect(page.getByText('This Pod has been deleted')).toBeVisible();
  await expect(page.getByText('Ended')).toBeVisible();
  await expect(log).toHaveText('line 0007');
});

test("a workload's page follows a bad rollout, and its log has each line once, in order", async ({ page, open }) => {
  const log = page.getByRole('region', { name: 'Log' });
  const copy = row(page, /^m4/);
  await m4('create deploy web --image=registry.example/web:2.4.1 --replicas=2');
  await open('/workload/deployments.apps/default/web');
  await expect(copy).toContainText(/No problem.*2\/2/);
  await m4('set image deploy/web web=registry.example/web:crash');
  await expect(copy).toContainText('CrashLoopBackOff');
  await expect(copy).toContainText('registry.example/web:2.4.1 in 2 pods');
  await expect(copy.locator('.last-change')).toContainText('web:crash');
  await expect(page.getByRole('region', { name: 'Copies' }).locator('tbody tr').first()).toContainText('m4');
  await inspect(page, 'workload-failing');

  await copy.getByRole('link', { name: 'What it logged' }).click();
  await expect(log).toContainText('starting registry.example/web:crash');
  await page.getByLabel('Previous run').check();
  await expect(page.getByText('Read 1 of 1 container')).toBeVisible();
  await expect(log).not.toContainText('web:2.4.1');
  await page.getByLabel('Previous run').uncheck();
  await expect(log.getByText('starting registry.example/web:2.4.1')).toHaveCount(2);
  await m4('set image deploy/web web=registry.example/web:2.4.2');
  await expect(log.getByText('starting registry.example/web:2.4.2')).toHaveCount(2);
  // Turning Follow off and on again makes each stream resume.
  await page.getByLabel('Follow').uncheck();
  await expect(page.getByText('Read 2 of 2 containers')).toBeVisible();
  await page.getByLabel('Follow').check();
  await expect(page.getByText('Streaming 2 of 2 containers')).toBeVisible();
  const lines = await exported(page, 'Download');
  expect(lines).toEqual([...new Set(lines)]);
  const times = lines.map((line) => line.split(' ')[0]);
  expect(times).toEqual(times.toSorted());
  expect(lines.filter((line) => line.includes('starting registry.example/web:2.4.1'))).toHaveLength(2);
  await m4('delete deploy web');
});

test("a merged log names what it leaves out, and finds a CronJob's pods", async ({ page, open }) => {
  const containers = Array.from({ length: 42 }, (_, i) => container(`part-${i}`));
  await create(cronJob('parts', containers));
  await m4('create job parts-1 --from=cronjob/parts');
  await open('/workload/cronjobs.batch/default/parts/logs');
  await expect(page.getByRole('status').filter({ hasText: 'Left out: 2 containers' })).toContainText(/part-40, .* part-41/);
  await expect(page.getByText('Read 40 of 42 containers')).toBeVisible();
  await inspect(page, 'merged-cut');
  await page.getByLabel('Container').selectOption('part-41');
  await expect(page.getByRole('region', { name: 'Log' })).toContainText('registry.example/part-41');
  await expect(page.getByText('Left out')).toHaveCount(0);
});

test('a search of all kinds finds a CronJob, though nothing has had its kind cached', async ({ page }, info) => {
  await create(cronJob('yearly', [container('rare', '7')]));
  const files = ['--kubeconfig', fleet().kubeconfigs.m4!, '--write-kubeconfig', info.outputPath('out')];
  const dashboard = startDashboard(['local', ...files, '--ui', '--ui-port=0', '--ui-open=false']);
  try {
    await visit(page, await dashboard.link(), '/search?q=rare:7');
    await expect(row(page, 'yearly')).toContainText('CronJob');
  } finally {
    await dashboard.stop();
  }
});

test("a Job's pods go with it", async ({ page, open }) => {
  const pods = () => m4('get pods -l job-name=once -o name');
  await m4('create job once --image=registry.example/once:1');
  await expect.poll(pods).not.toBe('');
  await open('/object/m4/jobs.batch/default/once');
  await button(page, 'Delete').click();
  await confirm(page, 'Delete', 'm4');
  await expect.poll(pods).toBe('');
});

test("a held Enter does not overwrite someone else's change, and a paused Deployment is not restarted", async ({
  page,
  open,
}) => {
  const template = (path: string) => m4(`get deploy shop -o jsonpath={.spec.template.${path}}`);
  await m4('create deploy shop --image=registry.example/shop:1');
  await open('/object/m4/deployments.apps/default/shop/yaml?edit=1');
  await replaceLine(page, 'image: registry.example/shop:1', 'image: registry.example/shop:2');
  await button(page, 'Review changes').click();
  await m4('set image deploy/shop shop=registry.example/shop:3');
  await m4('set env deploy/shop THEIRS=1');
  await page.getByLabel('to confirm').fill('m4');
  await page.keyboard.down('Enter');
  await expect(page.getByRole('alert')).toContainText('You both changed');
  await page.keyboard.down('Enter');
  await page.keyboard.up('Enter');
  await expect(page.locator('.cm-deletedChunk')).toHaveText([/^\s*image: registry.example\/shop:3$/]);
  await expect(page.locator('.cm-changedLine')).toHaveText([/shop:2/]);
  expect(await template('spec.containers[0].image')).toBe('registry.example/shop:3');
  await confirm(page, 'Save', 'm4');
  await expect.poll(() => template('spec.containers[0]')).toMatch(/THEIRS.*shop:2/);

  await button(page, 'Restart').click();
  await m4('rollout pause deploy/shop');
  await confirm(page, 'Restart', 'm4');
  await expect(page.getByRole('alert')).toContainText('resume it first');
  expect(await template('metadata.annotations')).toBe('');
});

test('related objects say that they are cut, and a cluster that leaves has not deleted them', async ({ page, open }) => {
  await create(
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'crowd' },
      spec: { selector: { app: 'crowd' }, ports: [{ port: 80 }] },
    },
    ...Array.from({ length: 520 }, (_, i) => pod(`crowd-${i}`, unplaced, { app: 'crowd' })),
  );
  await open('/object/m4/services/default/crowd');
  await expect(page.getByText('Only the first 500 related objects')).toBeVisible();
  await button(page, 'Show up to 10,000').click();
  await expect(page.locator('[aria-label=Pods] tbody tr')).toHaveCount(520);

  await control('m4/leave');
  await expect(page.getByText('m4 has left the fleet')).toBeVisible();
  await expect(page.getByText('has been deleted')).toHaveCount(0);
});
