import type { Page } from '@playwright/test';
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { button, confirm, expect, inspect, kubectl, replaceLine, row, tab } from './fleet';
import { answerProvider, openShell, type Backend } from './sso-ingress';
import { administer, sessionNamespace, test } from './sso-team';

// These share a provider, which some of them stop.
test.describe.configure({ mode: 'default' });

const sre = { groups: ['sre'] };
const members = '/apis/search.fleetlens.io/v1alpha1/members';

const heading = (page: Page, name: string) => page.getByRole('heading', { name });

/** What a request of a browser's session has, to be sent again from elsewhere. */
async function headersOf(page: Page) {
  const { origin, host } = new URL(page.url());
  const cookie = (await page.context().cookies(origin)).find(({ name }) => name === '__Host-fleetlens-session')!;
  expect(cookie).toMatchObject({ httpOnly: true, secure: true, sameSite: 'Lax' });
  const { id } = await page.evaluate(async () => (await fetch('/session')).json());
  return { Host: host, Cookie: `${cookie.name}=${cookie.value}`, 'X-Fleetlens-Key': id as string };
}

/** The status code of each replica. */
const codes = (replicas: Backend[], headers: Record<string, string>, path = members) =>
  Promise.all(
    replicas.map(async (replica) => {
      const [reply] = (await once(get({ ...replica, path, headers, agent: false }), 'response')) as [IncomingMessage];
      return reply.resume().statusCode;
    }),
  );

test('two people with different rights use it at once', async ({ team, signIn }) => {
  team.provider.accounts.alice = {
    groups: ['sre', ...Array.from({ length: 400 }, (_, i) => `a rather long name, of group ${i}`)],
  };
  const [alice, bob] = await Promise.all([signIn('alice', '/browse/pods?q=web'), signIn('bob')]);
  await expect(alice).toHaveURL(`${team.url}/browse/pods?q=web&scope=all`);
  await expect(row(alice, 'm3').first()).toBeVisible();
  await expect(alice.getByLabel('Scope').getByRole('option')).toHaveText(['all', 'view', 'tenant']);

  // Bob has one scope, and one namespace of one cluster.
  await expect(heading(bob, 'Which namespace is yours?')).toBeVisible();
  await bob.getByLabel('Your namespace').fill('kube-system');
  await button(bob, 'Show this namespace').click();
  await expect(bob.getByRole('alert')).toContainText('No cluster lets you list the pods of kube-system');
  await inspect(bob, 'team-namespace');
  await bob.getByLabel('Your namespace').fill('default');
  await button(bob, 'Show this namespace').click();
  await expect(bob.getByRole('region', { name: 'm1' })).toContainText('running');
  await expect(bob.getByText('Only the namespace default is shown')).toBeVisible();
  await expect(bob.getByRole('region', { name: 'm3' }).or(bob.getByText('Healthy', { exact: true }))).toHaveCount(0);
  await inspect(bob, 'team-tenant');
  await bob.goto(`${team.url}/search?q=notes`);
  await expect(row(bob, 'notes')).toHaveText([/m1/]);
  await bob.getByRole('link', { name: 'Drift' }).click();
  await expect(heading(bob, 'Nothing could be compared')).toBeVisible();
  await bob.getByRole('link', { name: 'Deployments' }).click();
  await expect(row(bob, 'web')).toHaveText([/m1/]);
  await bob.getByRole('link', { name: 'ConfigMaps' }).click();
  await expect(bob.getByRole('heading', { name: 'ConfigMaps', exact: true })).toBeVisible();
  await kubectl('m1', 'create', 'configmap', 'for-bob');
  await expect(row(bob, 'for-bob')).toBeVisible({ timeout: 10_000 }); // sooner than the poll, so by the watch
  await row(bob, 'for-bob').getByRole('link', { name: 'for-bob' }).click();
  await expect(bob.getByText('Read-only')).toBeVisible();

  // A link keeps its scope, whoever opens it.
  await bob.goto(alice.url());
  await expect(heading(bob, 'The scope all is not among yours here')).toBeVisible();
  await inspect(bob, 'team-wrong-scope');
  await bob.getByRole('link', { name: 'tenant' }).click();
  await expect(row(bob, 'm1').first()).toBeVisible();
  await alice.goto(`${team.url}/object/m1/configmaps/default/for-bob?scope=view`);
  await expect(alice.getByText('Read-only')).toBeVisible();
  await expect(tab(alice, 'YAML')).toHaveAttribute('href', /scope=view/);
  await tab(alice, 'YAML').click();
  await expect(alice).toHaveURL(/yaml\?scope=view/);
  await alice.getByLabel('Scope').selectOption('all');
  await button(alice, 'alice@example.com').click();
  await expect(alice.getByRole('dialog')).toContainText('oidc:alice@example.com');
  await inspect(alice, 'team-account');
  await alice.getByLabel('Your namespace').fill('default');
  await button(alice, 'Show this namespace').click();
  await expect(alice.getByText('Only the namespace default is shown')).toBeVisible();
  await button(alice, 'Delete').click();
  await confirm(alice, 'Delete', 'm1');
  await expect.poll(() => kubectl('m1', 'get', 'configmaps')).not.toContain('for-bob');
  await alice.goto(`${team.url}/object/m1/configmaps/default/for-bob/history`);
  await alice.getByRole('listitem').filter({ hasText: 'Deleted' }).getByRole('button', { expanded: false }).click();
  await button(alice, 'Revert').click();
  await confirm(alice, 'Revert', 'm1');
  await expect(alice.getByText(': done.')).toBeVisible();
  await kubectl('m1', 'delete', 'configmap', 'for-bob');

  // Someone who could see it all is not told that it is all healthy.
  await alice.getByRole('link', { name: 'Fleet' }).click();
  await expect(alice.getByRole('region', { name: 'm1' })).toContainText('Healthy in default');
  await alice.goto(`${team.url}/inventory/upgrade`);
  await expect(alice.getByText('you have chosen the namespace default')).toBeAttached();

  const stored = administer('kubectl', `get secrets -n ${sessionNamespace} -o jsonpath={.items[*].data.session}`).split(' ');
  expect(stored.length).toBeGreaterThan(1);
  for (const session of stored) expect(atob(session)).not.toContain('example.com');
});

test('someone who is not let in is told why', async ({ team, signIn }) => {
  team.provider.accounts.carol = { groups: ['system:masters'] };
  const page = await signIn('carol');
  await expect(heading(page, 'You may not use this fleet yet')).toBeVisible();
  await expect(page.getByText('User "oidc:carol@example.com" cannot')).toBeVisible();
  await expect(page.getByText('Your groups: oidc:system:masters')).toBeVisible();
  expect(await codes(team.backends, await headersOf(page))).toEqual([403, 403]);

  team.provider.accounts.mallory = { ...sre, unverified: true };
  const other = await signIn('mallory');
  await expect(other.getByText('has not verified the address')).toBeVisible();
  await inspect(other, 'team-refused');
});

test('behind a proxy that drops WebSockets, the page does not call itself live', async ({ team, signIn }) => {
  team.provider.accounts.ivan = sre;
  team.settings.passesWebSockets = false;
  try {
    const page = await signIn('ivan', '/browse/nodes');
    await expect(page.getByRole('alert')).toContainText('WebSockets do not get through');
    await expect(page.getByText('Not live')).toBeVisible();
    team.settings.passesWebSockets = true;
    await expect(page.getByText('Live', { exact: true })).toBeVisible();
  } finally {
    team.settings.passesWebSockets = true;
  }
});

test('a code that is used again, and a state that is forged, sign nobody in', async ({ team, newBrowser }) => {
  const [page, other] = [await newBrowser(), await newBrowser()];
  const isSignedIn = async (who: Page) => (await who.request.get(`${team.url}/session`)).ok();
  const attemptOf = async (who: Page) => {
    const sent = who.waitForRequest(/code_challenge=/);
    await who.goto(team.url);
    const query = new URL((await sent).url()).searchParams;
    await expect(who.getByLabel('Account')).toBeVisible();
    return { state: query.get('state')!, query, cookies: await who.context().cookies(team.url) };
  };
  const [first, second] = [await attemptOf(page), await attemptOf(other)];
  expect(first.query.get('code_challenge_method')).toBe('S256');
  expect(first.query.get('nonce')).not.toBe(second.query.get('nonce'));
  const called = page.waitForRequest(/\/auth\/callback\?code/);
  await answerProvider(page, 'bob');
  const callback = (await called).url();
  await expect.poll(() => isSignedIn(page)).toBe(true);

  const refuses = async (url: string, why: string) => {
    await other.goto(url);
    await expect(heading(other, 'The sign-in was refused')).toBeVisible();
    await expect(other.getByText(why)).toBeVisible();
    expect(await isSignedIn(other)).toBe(false);
  };
  const exchanges = team.provider.grants.length;
  await refuses(callback, 'did not begin in this browser');
  await refuses(callback.replace(first.state, 'FORGED'), 'did not begin in this browser');
  await other.context().addCookies(second.cookies.map((cookie) => ({ ...cookie, name: '__Host-fleetlens-attempt-FORGED' })));
  await refuses(callback.replace(first.state, 'FORGED'), 'did not begin in this browser');
  expect(team.provider.grants).toHaveLength(exchanges);

  await refuses(callback.replace(first.state, second.state), 'invalid_grant');
  await other.context().addCookies(first.cookies);
  await refuses(callback, 'invalid_grant');
});

test('a sign-out ends the cookie and its open shell, on both replicas and after a restart', async ({ team, signIn }) => {
  team.provider.accounts.dave = sre;
  const page = await signIn('dave', '/object/m1/pods/default/notes/shell');
  await expect(button(page, 'Open a shell in m1')).toBeVisible(); // so that no restart cuts the terminal's script off
  const headers = await headersOf(page);
  await team.start('--impersonate');
  expect(await codes(team.backends, headers)).toEqual([200, 200]);
  await openShell(page, 'm1');

  // A page closes its own streams when it hears of a sign-out, so this one is held by nothing of the dashboard's.
  const holder = await page.context().newPage();
  await holder.goto(`${team.url}/healthz`);
  const shell = `/apis/search.fleetlens.io/v1alpha1/proxying/all/proxy/api/v1/namespaces/default/pods/notes@m1/exec`;
  await holder.evaluate(
    (url) =>
      new Promise((resolve) => {
        Object.assign(new WebSocket(url, 'v5.channel.k8s.io'), { onopen: resolve, onclose: () => (document.title = 'closed') });
      }).then(() => (document.title = 'open')),
    `${team.url.replace('http', 'ws')}${shell}?command=sh&stdin=true&stdout=true&fleetlens-key=${headers['X-Fleetlens-Key']}`,
  );
  const second = await page.context().newPage();
  await second.goto(team.url);
  await button(second, 'dave@example.com').click();
  await expect(holder).toHaveTitle('open');
  await button(second, 'Sign out').click();
  await expect(button(second, 'Leave the provider')).toBeVisible();
  expect(await codes(team.backends, headers)).toEqual([401, 401]);
  await button(second, 'Leave the provider').click();
  await expect(heading(second, 'You are signed out')).toBeVisible();
  await expect(holder).toHaveTitle('closed');
  await expect(heading(page, 'Your session has ended')).toBeVisible();

  await team.start('--impersonate');
  expect(await codes(team.backends, headers)).toEqual([401, 401]);
  await second.getByRole('link', { name: 'Sign in' }).click();
  await expect(second.getByLabel('Account')).toBeVisible();
});

test('an expired session returns to the same page with its draft, which nobody else gets', async ({ team, signIn }) => {
  await kubectl('m2', 'create', 'configmap', 'drafted', '--from-literal=colour=red');
  const erin = (team.provider.accounts.erin = { ...sre, tokenLifetime: 3, disabled: false as boolean });
  team.provider.accounts.frank = sre;
  const page = await signIn('erin', '/object/m2/configmaps/default/drafted/yaml?edit=1');
  const editor = page.getByRole('textbox', { name: 'YAML to edit' });
  const expire = async () => {
    erin.disabled = true;
    await expect(heading(page, 'Your session has ended')).toBeVisible();
    await expect(page.getByText('This tab keeps 1 unsaved edit')).toBeVisible();
    erin.disabled = false;
    await page.context().clearCookies({ domain: 'localhost' }); // so that the provider asks who it is
  };
  const signInAgain = async (account: string) => {
    const [popup] = await Promise.all([page.context().waitForEvent('page'), page.getByText('Sign in again').click()]);
    await answerProvider(popup, account);
    await expect(heading(popup, 'You are signed in')).toBeVisible();
    await popup.close();
  };

  await replaceLine(page, 'colour: red', 'colour: teal');
  const url = page.url();
  await expire();
  await inspect(page, 'team-expired');
  expect(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage, document.body.innerText]))).not.toContain(
    'teal',
  );
  await signInAgain('erin');
  await expect(editor).toContainText('colour: teal');
  expect(page.url()).toBe(url);
  await button(page, 'Review changes').click();
  await confirm(page, 'Save', 'm2');
  await expect.poll(() => kubectl('m2', 'get', 'configmap', 'drafted', '-o', 'jsonpath={.data.colour}')).toBe('teal');

  await page.goto(url);
  await replaceLine(page, 'colour: teal', 'colour: plum');
  await expire();
  await signInAgain('frank');
  await expect(button(page, 'frank@example.com')).toBeVisible();
  await expect(editor).toContainText('colour: teal');
  await expect(page.getByText('unsaved')).toHaveCount(0);
  await kubectl('m2', 'delete', 'configmap', 'drafted');
});

test('two replicas renew a session without a clash, and a provider that is down signs nobody out', async ({
  team,
  signIn,
  newBrowser,
}) => {
  const { accounts, grants } = team.provider;
  accounts.grace = { ...sre, tokenLifetime: 3 };
  const page = await signIn('grace', '/browse/nodes');
  await expect(button(page, 'grace@example.com')).toBeVisible();
  const headers = await headersOf(page);
  const before = grants.length;
  while (grants.slice(before).filter((grant) => grant === 'refresh_token grace').length < 2) {
    const replicas = [...team.backends, ...team.backends];
    expect(await codes(replicas, headers, '/session')).toEqual([200, 200, 200, 200]);
  }

  team.provider.stop();
  try {
    await expect(page.getByRole('alert').filter({ hasText: 'the sign-in provider does not answer' })).toBeVisible();
    await team.start('--impersonate');
    expect(await codes(team.backends, {}, '/healthz')).toEqual([200, 200]);
    await page.reload();
    await expect(page.getByRole('alert')).toContainText('The sign-in provider does not answer');
    await inspect(page, 'team-provider-down');
    const newcomer = await newBrowser();
    await newcomer.goto(team.url);
    await expect(heading(newcomer, 'Sign-in is not available')).toBeVisible();
    await team.provider.start();
    await newcomer.getByRole('link', { name: 'Try again' }).click();
    await expect(newcomer.getByLabel('Account')).toBeVisible();
  } finally {
    await team.provider.start();
  }
  await expect(row(page, 'm3').first()).toBeVisible();
  expect(grants.slice(before).filter((grant) => grant !== 'refresh_token grace')).toEqual([]);
});

test("a host that trusts the provider gets each person's own token", async ({ team, signIn }) => {
  await team.byToken.start();
  team.provider.accounts.heidi = { groups: ['readers'], tokenLifetime: 4 };
  const page = await signIn('heidi', '/browse/deployments.apps', team.byToken.url);
  await expect(row(page, 'web')).toHaveText([/m2/]);
  await expect(page).toHaveURL(/scope=view/);

  // Her groups are read anew at each renewal.
  const headers = await headersOf(page);
  team.provider.accounts.heidi.groups = [];
  await expect.poll(() => codes(team.byToken.backends, headers)).toEqual([403, 403]);
  await page.reload();
  await expect(page.getByText('User "host:heidi@example.com" cannot')).toBeVisible();
  // A session of one mode is none in the other.
  expect(await codes(team.backends, { ...headers, Host: new URL(team.url).host })).toEqual([401, 401]);
});
