import { button, confirm, control, expect, kubectl, replaceLine, test } from './fleet';

// The member m4 has real controllers, and a kubelet that plays its pods. It is in the fleet for these tests only.
test.beforeAll(() => control('m4/join'));
test.afterAll(() => control('m4/leave'));

const m4 = (command: string, ...more: string[]) => kubectl('m4', ...command.split(' '), ...more);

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
