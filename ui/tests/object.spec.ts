import type { Route } from '@playwright/test';
import { button, confirm, control, expect, inspect, kubectl, replaceLine, row, tab, test } from './fleet';

test('an object shows its YAML, events, relatives and copies', async ({ page, open }) => {
  await open('/object/m2/deployments.apps/default/web');
  await expect(page.getByRole('region', { name: 'Pods' }).getByRole('link', { name: /^web-/ })).toHaveCount(4);
  await inspect(page, 'overview');

  await tab(page, 'YAML').click();
  const yaml = page.getByRole('textbox', { name: 'YAML' });
  await expect(yaml).toContainText('replicas: 4');
  await expect(yaml).not.toContainText(/@m2|fleetlens.io|managedFields/);
  await inspect(page, 'yaml');

  await tab(page, 'Events').click();
  await expect(row(page, 'ScalingReplicaSet')).toHaveText([/from 0 to 4/]);
  await inspect(page, 'events');

  await tab(page, 'Clusters').click();
  await expect(page.locator('ins', { hasText: 'web:' })).toHaveText([/2\.4\.1/, /2\.5\.0-rc\.1/]);
  await inspect(page, 'clusters');

  await tab(page, 'Related').click();
  const related = page.getByRole('list', { name: 'Related objects' }).getByRole('listitem');
  for (const [kind, count] of Object.entries({ ReplicaSet: 1, Pod: 4, Service: 1, Node: 3 })) {
    await expect(related.filter({ has: page.getByText(kind, { exact: true }) })).toHaveCount(count);
  }
  await inspect(page, 'related');
  await related.getByRole('link', { name: 'us-east-1' }).click();
  await expect(page.getByRole('heading', { level: 1 })).toHaveText('us-east-1');
  await expect(page.getByRole('region', { name: 'Conditions' })).toContainText('KubeletReady');
});

test('an edit is shown as a diff, and survives bad YAML and a conflict', async ({ page, open }) => {
  const stored = async (member: string) => JSON.parse(await kubectl(member, 'get', 'configmap', 'settings', '-o', 'json'));
  for (const member of ['m1', 'm2']) {
    await kubectl(member, 'create', 'configmap', 'settings', '--from-literal=colour=red', '--from-literal=debug=on');
  }
  await open('/object/m1/configmaps/default/settings');
  await button(page, 'Edit').click();
  await replaceLine(page, 'colour: red', 'colour: "blue');
  await button(page, 'Review changes').click();
  await expect(page.getByRole('alert')).toContainText(/line \d+/);
  await replaceLine(page, 'colour: "blue', 'colour: blue');
  await tab(page, 'Events').click();
  await page.goBack();
  await button(page, 'Review changes').click();
  await expect(page.locator('.cm-deletedChunk')).toHaveText(/colour: red/);
  await expect(page.locator('.cm-changedLine')).toHaveText(/colour: blue/);
  await expect(button(page, 'Save in m1')).toBeDisabled();

  await kubectl('m1', 'patch', 'configmap', 'settings', '-p', '{"data": {"colour": "green", "size": "large"}}');
  await confirm(page, 'Save', 'm1');
  await expect(page.getByRole('alert')).toContainText('You both changed data.colour');
  await expect(page.locator('.cm-deletedChunk')).toHaveText(/colour: green/);
  expect((await stored('m1')).data.colour).toBe('green');
  await inspect(page, 'conflict');

  await expect(button(page, 'Save in m1')).toBeDisabled();
  await confirm(page, 'Save', 'm1');
  await expect(page.getByRole('textbox', { name: 'YAML', exact: true })).toContainText('colour: blue');
  const saved = await stored('m1');
  expect(saved.data).toEqual({ colour: 'blue', debug: 'on', size: 'large' });
  expect(JSON.stringify(saved)).not.toMatch(/@m1|fleetlens\.io/);
  expect((await stored('m2')).data.colour).toBe('red');
});

test('an edit leaves awkward strings alone, and kubectl reads a download as they are', async ({ page, open }) => {
  const awkward = [
    ' \n',
    '\tx\n',
    'x\n \n',
    '0o17',
    '0X1F',
    '1_0',
    '1e3',
    '.5',
    'a\u0085b',
    'a\u2028b',
    '\x7f',
    '<<',
    '=',
    '~',
    '2024-01-02',
  ];
  const data = Object.fromEntries(awkward.map((text, i) => [`k${i}`, text]));
  await kubectl('m1', 'create', 'configmap', 'awkward', '--from-literal=colour=red');
  await kubectl('m1', 'patch', 'configmap', 'awkward', '--type=merge', '-p', JSON.stringify({ data }));
  await open('/object/m1/configmaps/default/awkward/yaml?edit=1');
  await replaceLine(page, 'colour: red', 'colour: blue');
  await button(page, 'Review changes').click();
  await confirm(page, 'Save', 'm1');
  await expect(page.getByRole('textbox', { name: 'YAML', exact: true })).toContainText('colour: blue');
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download').click()]);
  for (const source of [
    ['get', 'configmap', 'awkward'],
    ['create', '--dry-run=client', '-f', await download.path()],
  ]) {
    expect(JSON.parse(await kubectl('m1', ...source, '-o', 'json')).data).toEqual({ ...data, colour: 'blue' });
  }
});

test('a refused edit shows the reason, and not the object', async ({ page, open }) => {
  await open('/object/m2/deployments.apps/default/web/yaml?edit=1');
  let line = 'replicas: 4';
  for (const [next, reason] of [
    ['replicaz: 4', /^.{0,60}unknown field "spec.replicaz"/],
    ['replicas: six', /^.{0,60}cannot unmarshal string/],
  ] as const) {
    await replaceLine(page, line, (line = next));
    await button(page, 'Review changes').click();
    await confirm(page, 'Save', 'm2');
    await expect(page.getByRole('alert')).toHaveText(reason);
    await button(page, 'Cancel').click();
  }
  await button(page, 'Discard').click();
  await button(page, 'Discard the edit').click();
});

test('a slow write loses neither its outcome nor newer typing, and an edit outlasts its object', async ({ page, open }) => {
  const editor = page.getByRole('textbox', { name: 'YAML to edit' });
  /** Confirms the edit, and returns its write, held up. */
  const saveSlowly = async () => {
    const held = new Promise<Route>((resolve) => void page.route(/fieldManager/, resolve, { times: 1 }));
    await button(page, 'Review changes').click();
    await confirm(page, 'Save', 'm1');
    return held;
  };
  await kubectl('m1', 'create', 'configmap', 'slow', '--from-literal=step=one');
  await page.clock.install();
  await open('/object/m1/configmaps/default/slow');
  await button(page, 'Edit').click();
  await replaceLine(page, 'step: one', 'step: two');
  let write = await saveSlowly();
  for (const _ of [1, 2, 3]) await page.keyboard.press('Escape');
  await expect(page.getByRole('dialog')).toContainText('Waiting for m1');
  for (const name of ['Cancel', 'Close']) await expect(button(page, name)).toBeDisabled();

  await page.goBack();
  await page.getByRole('link', { name: 'Return to it' }).click();
  await replaceLine(page, 'step: two', 'step: three');
  await write.continue();
  await expect(page.getByText('Save ConfigMap slow in m1: done.')).toBeVisible();
  expect(await kubectl('m1', 'get', 'configmap', 'slow', '-o', 'jsonpath={.data.step}')).toBe('two');
  await expect(editor).toContainText('step: three');
  await button(page, 'Review changes').click();
  await expect(page.locator('.cm-deletedChunk')).toHaveText(/step: two/);
  await button(page, 'Cancel').click();

  write = await saveSlowly();
  await page.goBack();
  await page.getByRole('link', { name: 'Search' }).click();
  await kubectl('m1', 'delete', 'configmap', 'slow');
  await write.continue();
  await expect(page.getByRole('alert')).toContainText(/Save ConfigMap slow in m1: failed.*not found/);

  await page.clock.fastForward('02:00'); // by when the page has forgotten the object
  await page.getByRole('link', { name: 'slow@m1 unsaved' }).click();
  await expect(page.getByText('This ConfigMap has been deleted')).toBeVisible();
  await expect(editor).toContainText('step: three');
  await expect(button(page, 'Review changes')).toBeDisabled();
  await inspect(page, 'draft');
  await button(page, 'Discard').click();
  await button(page, 'Discard the edit').click();
  await expect(page.getByRole('heading', { name: 'Not found' })).toBeVisible();
  await expect(page.getByRole('link', { name: 'unsaved' })).toHaveCount(0);
});

test('scale, restart and delete reach the one cluster that was typed, and show its warnings', async ({ page, open }) => {
  const field = (member: string, path: string) =>
    kubectl(member, 'get', 'deploy', 'batch', '--ignore-not-found', '-o', `jsonpath={${path}}`);
  for (const member of ['m1', 'm3'])
    await kubectl(member, 'create', 'deploy', 'batch', '--image=registry.example/batch:1', '--replicas=0');
  const deprecated = { spec: { template: { spec: { nodeSelector: { 'beta.kubernetes.io/os': 'linux' } } } } };
  await kubectl('m3', 'patch', 'deploy', 'batch', '-p', JSON.stringify(deprecated));
  await open('/object/m3/deployments.apps/default/batch');

  await button(page, 'Scale').click();
  await page.getByLabel('Replicas', { exact: true }).fill('5');
  await page.getByLabel('to confirm').fill('m1');
  await expect(button(page, 'Scale in m3')).toBeDisabled();
  await inspect(page, 'scale');
  await confirm(page, 'Scale', 'm3');
  await expect(page.getByText('0/5')).toBeVisible();

  await button(page, 'Restart').click();
  await confirm(page, 'Restart', 'm3');
  await expect.poll(() => field('m3', '.spec.template.metadata.annotations')).toContain('restartedAt');
  const warning = page.getByRole('status').filter({ hasText: 'Restart Deployment batch in m3: done, with a warning' });
  await expect(warning).toContainText('deprecated since v1.14');
  await warning.getByRole('button', { name: 'Dismiss' }).click();
  await expect(warning).toHaveCount(0);

  await button(page, 'Delete').click();
  await confirm(page, 'Delete', 'm3');
  await expect(page.getByText('This Deployment has been deleted')).toBeVisible();
  expect([await field('m3', '.metadata.name'), await field('m1', '.metadata.generation')]).toEqual(['', '1']);
  await kubectl('m1', 'delete', 'deploy', 'batch');
});

test("markup in a pod's fields and streaming log stays text", async ({ page, open }) => {
  const markup = `<img src=x onerror="document.title='ran'"><b>bold</b>`;
  const elements = page.locator('main img, main b');
  await open('/object/m1/pods/default/notes');
  await expect(page.getByText(markup, { exact: true })).toHaveCount(2);
  await expect(elements).toHaveCount(0);

  await tab(page, 'Logs').click();
  const lines = page.getByRole('region', { name: 'Log' }).locator('div > div');
  await expect(lines.getByText('red', { exact: true })).toBeVisible();
  await control('log');
  await expect(lines.getByText('one more line')).toBeVisible();
  await expect(lines.getByText(markup, { exact: true })).toBeVisible();
  await expect(elements).toHaveCount(0);
  await inspect(page, 'logs');
  await page.getByLabel('Previous run').check();
  await expect(page.getByRole('alert')).toContainText('previous');

  await open('/search?kind=pods&q=notes&group=object.metadata.annotations.note');
  await expect(page.getByRole('listitem')).toContainText(markup);
  await expect(elements).toHaveCount(0);
});

test('a crashed container shows the log of its previous run', async ({ page, open }) => {
  await open('/');
  await row(page, 'CrashLoopBackOff').getByText('2 Pods').click();
  await row(page, 'CrashLoopBackOff')
    .getByRole('link', { name: /^checkout-/ })
    .first()
    .click();
  await tab(page, 'Logs').click();
  await page.getByLabel('Previous run').check();
  await expect(page.getByText('Ended')).toBeVisible();
  await expect(page.getByRole('region', { name: 'Log' })).toContainText('no primary has been elected');
});

test("a shell runs in the pod's own cluster, at the terminal's size", async ({ page, open }) => {
  await open('/object/m1/pods/default/notes/shell');
  await button(page, 'Open a shell in m1').click();
  const screen = page.locator('.xterm-rows');
  await expect(screen).toContainText(/[$#]/);
  await page.keyboard.insertText('PS1="$ "; clear; echo "$HOSTNAME@$MEMBER é"; stty size');
  await page.keyboard.press('Enter');
  await expect(screen).toContainText(/@m1 é\s*\d\d 1\d\d/);
  await inspect(page, 'shell');
  await expect(page.getByLabel('Container')).toBeDisabled();
  await page.keyboard.type('exit 3\n');
  await expect(page.getByRole('status')).toContainText(/exit (code|status) 3/);
  await expect(page.getByLabel('Container')).toBeEnabled();
});
