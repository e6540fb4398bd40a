import type { Page } from '@playwright/test';
import { button, confirm, control, dashboardOf, expect, inspect, kubectl, row, tab, test, visit } from './fleet';

// The member m4 has real controllers. Each test has a namespace of its own, in every member that it changes.
test.beforeAll(() => control('m4/join'));
test.afterAll(() => control('m4/leave'));

const run = (member: string, command: string, ...more: string[]) => kubectl(member, ...command.split(' '), ...more);
const inEach = (members: string[], command: string, ...more: string[]) =>
  Promise.all(members.map((member) => run(member, command, ...more)));
const line = (page: Page, text: string | RegExp) =>
  page.getByRole('list', { name: 'Changes' }).getByRole('listitem').filter({ hasText: text });
const unfold = (page: Page, text: string | RegExp) => line(page, text).getByRole('button', { expanded: false }).click();
const setData = (namespace: string, data: object) =>
  [`patch configmap settings -n ${namespace} --field-manager=helm -p`, JSON.stringify({ data })] as const;

test('an incident goes from the problem to its change, to the past, and to a revert that heals it', async ({ page, open }) => {
  await run('m4', 'create namespace shop');
  await run('m4', 'create deployment till -n shop --image=registry.example/till:1');
  await run('m4', 'rollout status deployment/till -n shop');
  await open('/changes?namespace=shop');
  await expect(line(page, 'Created')).toContainText('till');

  await run('m4', 'set image deployment/till -n shop till=registry.example/till:missing --field-manager=argocd-controller');
  const change = line(page, 'image: registry.example/till:1 → registry.example/till:missing');
  await expect(change).toContainText('argocd-controller');
  await expect(line(page, 'still open')).toContainText('till');
  const order = await page.getByRole('list', { name: 'Changes' }).getByRole('listitem').allTextContents();
  expect(order.findIndex((text) => text.includes('still open'))).toBeLessThan(
    order.findIndex((text) => text.includes('image: ')),
  );
  await expect(page.getByRole('img', { name: /^m4: / })).toHaveAccessibleName(/[1-9] failures?, .* 1 problem still open/);
  await expect(page.getByRole('img', { name: /^m1: / })).toHaveAccessibleName(/^m1: 0 changes, 0 failures/);
  await unfold(page, 'argocd-controller');
  await expect(change.getByRole('deletion')).toHaveText('"registry.example/till:1"');
  await inspect(page, 'changes');
  const changeUrl = page.url();

  await change.getByRole('link', { name: 'As it was before' }).click();
  await expect(page.getByText('This is the fleet as it was at')).toBeVisible();
  await expect(page.getByRole('textbox', { name: 'YAML' })).toContainText('till:1');
  await expect(page.getByText('Read-only', { exact: true })).toBeVisible();
  const at = new URL(page.url()).searchParams.get('at');
  await tab(page, 'History').click();
  await expect(line(page, 'Created')).toBeVisible();
  await expect(line(page, 'argocd-controller')).toHaveCount(0);
  await page.getByRole('link', { name: 'Pods', exact: true }).click();
  await page.getByLabel('Namespace').fill('shop');
  await page.keyboard.press('Enter');
  await expect(page.getByRole('row')).toHaveText([/Name/, /till-.*Running/]);
  expect(new URL(page.url()).searchParams.get('at')).toBe(at);
  await expect(page.getByText('Live', { exact: true })).toHaveCount(0);
  await inspect(page, 'past');
  await page.getByRole('link', { name: 'Return to the present' }).click();
  await expect(row(page, 'till-')).toHaveCount(2);

  await page.goto(changeUrl);
  await button(page, 'Revert').click();
  await expect(page.getByRole('dialog').getByRole('insertion')).toHaveText('"registry.example/till:1"');
  await expect(button(page, 'Revert in m4')).toBeDisabled();
  await inspect(page, 'revert');
  await confirm(page, 'Revert', 'm4');
  await expect(page.getByText('to Deployment till: done.')).toBeVisible();
  await expect(line(page, 'till:missing → registry.example/till:1')).toContainText('admin');
  await expect(line(page, 'still open')).toHaveCount(0);
  await button(page, 'Revert').click();
  await expect(page.getByRole('dialog')).toContainText('All is already as it was');
});

test('a revert writes what was previewed and no more, in the clusters that are picked', async ({ page, open }) => {
  const members = ['m1', 'm2', 'm4'];
  await inEach(members, 'create namespace bank');
  await inEach(members, 'create configmap settings -n bank --from-literal=pool=5 --from-literal=zone=a');
  await inEach(members, ...setData('bank', { pool: '0', zone: '<b>b</b>' }));
  await open('/changes?namespace=bank&kind=configmaps&name=settings');
  await expect(line(page, 'data.pool: 5 → 0, +1 more')).toContainText('m1, m2, m4');
  // A filter hides two of the clusters that had the change, and the dialog does not.
  await page.getByLabel('Cluster', { exact: true }).selectOption('m1');
  await expect(line(page, 'data.pool')).not.toContainText('m2');
  await unfold(page, 'data.pool');
  await button(page, 'Revert').click();
  const dialog = page.getByRole('dialog');
  await expect(dialog).toContainText('2 clusters will keep the change');
  await expect(dialog.getByRole('heading', { level: 3 })).toHaveText(/in m1$/);
  await button(page, 'Pick all').click();
  await expect(dialog).toContainText('in m1, m2, m4');
  await dialog.getByLabel('m4', { exact: true }).uncheck();
  await expect(dialog.getByRole('heading', { level: 3 })).toHaveText(/in m1, m2$/);
  await expect(dialog.getByRole('deletion')).toHaveText(['"0"', /b.*b/]);

  await run('m2', ...setData('bank', { zone: 'rival' }));
  await confirm(page, 'Revert', '2 clusters');
  await expect(dialog).toContainText('Nothing was written');
  await expect(dialog).toContainText(
    'm2: configmap/settings in namespace bank: what has changed since is left as it is: data.zone',
  );
  const held = () => inEach(members, 'get configmap settings -n bank -o', 'jsonpath={.data.pool} {.data.zone}');
  expect(await held()).toEqual(['0 <b>b</b>', '0 rival', '0 <b>b</b>']);

  await confirm(page, 'Revert', '2 clusters');
  await expect(page.getByRole('alert')).toContainText(
    /not complete\..*Partly changed in m2.*data\.zone.*Changed in m1.*not reverted in m4/,
  );
  expect(await held()).toEqual(['5 a', '5 rival', '0 <b>b</b>']);
});

test('a deleted object keeps its history, and is made again from it', async ({ page, open }) => {
  await run('m4', 'create namespace attic');
  await run('m4', 'create configmap settings -n attic', '--from-literal=app.conf=a=1\nb=2\nc=3\n');
  await open('/object/m4/configmaps/attic/settings/history');
  await expect(line(page, 'Created')).toBeVisible();
  await run('m4', ...setData('attic', { 'app.conf': 'a=1\nb=9\nc=3\n' }));
  await unfold(page, 'b=2 → b=9');
  await expect(page.getByRole('textbox', { name: /The lines of data/ })).toContainText('b=9');
  await inspect(page, 'history');
  await run('m4', 'delete configmap settings -n attic');
  await page.reload();
  await unfold(page, 'Deleted');
  const id = new URL(page.url()).searchParams.get('id')!;

  // A dashboard of a read-only scope offers no revert, and refuses one for its own scope or for another.
  const viewer = dashboardOf('admin', '--scope=view');
  try {
    await visit(page, await viewer.link(), `/changes?id=${id}&cluster=m1`);
    await expect(page.getByRole('list', { name: 'The chosen change' })).toContainText('settings@m4 was deleted');
    const refusal = (scope: string) =>
      page.evaluate(
        async (body) => {
          const headers = { 'X-Fleetlens-Key': localStorage.getItem('key')! };
          return (await (await fetch('/apis/dashboard/revert', { method: 'POST', headers, body })).json()).message;
        },
        JSON.stringify({ scope, id, picked: [id] }),
      );
    expect(await refusal('view')).toContain('read-only');
    expect(await refusal('all')).toContain('does not show this scope');
    await expect(button(page, 'Revert')).toHaveCount(0);
    await page.goBack();
  } finally {
    await viewer.stop();
  }

  await button(page, 'Revert').click();
  await expect(page.getByRole('dialog')).toContainText('Make again configmap/settings');
  await confirm(page, 'Revert', 'm4');
  await expect(page.getByText(': done.')).toBeVisible();
  expect(await run('m4', 'get configmap settings -n attic -o jsonpath={.data}')).toContain('b=9');
});

test('the timeline zooms, says what is not recorded, and refuses a time that it cannot show', async ({ page, open }) => {
  await open('/changes?since=1d');
  await expect(page.getByText('Not all of this time is recorded')).toBeVisible();
  // The page knows this warning only by its words, and moves it from the notice to below the list.
  await expect(page.locator('.timeline')).toContainText('Other kinds are looked at only if they are named');
  const bars = page.getByRole('slider');
  const { x, y, width } = (await bars.boundingBox())!;
  // Six hours and a quarter touch 13 or 14 bars of half an hour, depending on the time of day.
  await page.mouse.move(x + (width * 6) / 24, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + (width * 12.25) / 24, y + 20);
  await page.mouse.up();
  await page.mouse.move(0, 0); // bars that move out from under the pointer forget what the keys have picked
  await expect(page.getByText('No changes in what can be seen of this time')).toBeVisible();
  const [since, until] = ['since', 'until'].map((name) => Date.parse(new URL(page.url()).searchParams.get(name)!));
  expect([6.5, 7]).toContain((until! - since!) / 3_600_000);
  await inspect(page, 'changes-empty');
  await page.goBack();
  await expect(line(page, /./).first()).toBeVisible();
  await bars.press('End');
  await bars.press('PageDown');
  expect(Number(await bars.getAttribute('aria-valuenow'))).toBe(Number(await bars.getAttribute('aria-valuemax')) - 10);
  await bars.press('Escape');
  await bars.press('ArrowLeft');
  await bars.press('Enter');
  await expect(page).toHaveURL(/since=\d{4}-[^&]*$/); // the last bar goes on following the present

  await button(page, 'Look back').click();
  await button(page, '1 day ago').click();
  await expect(page.getByRole('dialog').getByRole('alert')).toContainText('the history reaches back only to');
  await inspect(page, 'time-picker');
  await open('/changes?since=yesterday');
  await expect(page.getByRole('alert')).toContainText('since must be a length');
  await open('/browse/pods?at=14:05');
  await expect(page.getByText('The time in this URL cannot be read')).toBeVisible();
  await expect(page.getByRole('table')).toHaveCount(0);
});

test("a healthy workload's last change may be to a ConfigMap that it uses", async ({ page, open }) => {
  await run('m4', 'create namespace mill');
  await run('m4', 'create configmap settings -n mill --from-literal=speed=1');
  await run('m4', 'create deployment wheel -n mill --image=registry.example/wheel:1 --replicas=0');
  await run('m4', 'set env deployment/wheel -n mill --from=configmap/settings');
  await run('m4', ...setData('mill', { speed: '2' }));
  await run('m4', 'create configmap unused -n mill');
  await open('/workload/deployments.apps/mill/wheel');
  await expect(row(page, /^m4/)).toContainText('ConfigMap settings: data.speed: 1 → 2');
});

test('of 200 clusters the timeline shows those in trouble first, and says that its count is cut', async ({ page, open }) => {
  await page.route(/\/queries\?/, async (route) => {
    const reply = await (await route.fetch()).json();
    const { history } = reply.status;
    const names = Array.from({ length: 200 }, (_, i) => `edge-${i}`);
    const counts = (count: (interval: number) => number) => Array.from({ length: 61 }, (_, i) => (i < 20 ? 0 : count(i)));
    reply.status.members = names.map((name) => ({ name, state: 'Current' }));
    history.gaps = [];
    history.histogram.countedSince = new Date(Date.parse(history.histogram.start) + 20 * 60_000).toISOString();
    history.histogram.clusters = names.map((cluster, n) => ({
      cluster,
      changes: counts((i) => (i * n) % 7),
      failures: counts((i) => Number(n === 150 && i > 50)),
      recoveries: counts(() => 0),
    }));
    await route.fulfill({ json: reply });
  });
  await open('/changes');
  const lanes = page.getByRole('img', { name: /^edge-/ });
  await expect(lanes).toHaveCount(8);
  await expect(page.getByRole('img', { name: /^edge-150: .* 10 failures/ })).toBeVisible();
  await expect(page.getByRole('slider')).toHaveAttribute('aria-valuetext', /as far as is known$/);
  await button(page, 'All 200 clusters').click();
  await expect(lanes).toHaveCount(200);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/changes-200.png` });
  await page.unrouteAll({ behavior: 'ignoreErrors' });
});
