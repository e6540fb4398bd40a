import { test as base, expect, type BrowserContext, type Page } from '@playwright/test';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fleet } from './fleet';
import { answerProvider, startIngress } from './sso-ingress';
import { startProvider, type Issuer } from './sso-provider';

export const issuer = () => (fleet() as unknown as { issuer: Issuer }).issuer;

const helm = '../.tools/bin/helm';

/** It has characters that must be escaped in a header. */
const clientSecret = 'for tests: only + not/elsewhere';

export const sessionNamespace = 'fleetlens-system-sessions';

/** Runs kubectl or fleetlens as the host's administrator. */
export const administer = (program: 'kubectl' | 'fleetlens', line: string, input?: string) =>
  execFileSync(fleet()[program], [...line.split(' '), '--kubeconfig', fleet().kubeconfigs.admin!], { input, encoding: 'utf8' });

/** Makes the chart's own account for a dashboard, so that the tests show that it needs no more. It returns a kubeconfig. */
function installAccount(folder: string): string {
  const values = 'dashboard.enabled=true,dashboard.impersonation.enabled=true,dashboard.url=https://unused.test';
  const oidc = 'dashboard.oidc.issuerURL=https://unused.test,dashboard.oidc.clientID=unused,dashboard.oidc.existingSecret=unused';
  const render = `template fleetlens ../artifacts/chart -n fleetlens-system -s templates/dashboard-rbac.yaml --set ${values},${oidc}`;
  administer('kubectl', 'apply --validate=false -f -', execFileSync(helm, render.split(' '), { encoding: 'utf8' }));
  const config = JSON.parse(administer('kubectl', 'config view --raw --minify -o json'));
  config.users[0].user = { token: administer('kubectl', 'create token fleetlens-dashboard -n fleetlens-system').trim() };
  const file = join(folder, 'kubeconfig');
  writeFileSync(file, JSON.stringify(config));
  return file;
}

/** Runs one replica, and returns once it listens. */
async function startReplica(flags: string[], log: string[]) {
  const child = spawn(fleet().fleetlens, ['ui', '--port=0', ...flags], {
    env: { ...process.env, FLEETLENS_OIDC_CLIENT_SECRET: clientSecret },
    stdio: ['ignore', 'inherit', 'pipe'],
  });
  const exited = once(child, 'exit');
  const port = await new Promise<number>((resolve, reject) => {
    createInterface(child.stderr)
      .on('line', (line) => {
        log.push(line);
        const address = /Serving the dashboard.*address="127.0.0.1:(\d+)"/.exec(line);
        if (address) resolve(Number(address[1]));
      })
      .on('close', () => reject(new Error(`the dashboard ended:\n${log.join('\n')}`)));
  });
  return { host: '127.0.0.1', port, stop: () => (child.kill(), exited) };
}

/** Replicas behind an Ingress. Each start replaces those that are running. */
async function newDashboard(kubeconfig: string) {
  const ingress = await startIngress(issuer());
  const { url, caFile, clientID } = issuer();
  const common = [`--kubeconfig=${kubeconfig}`, `--url=${ingress.url}`, `--session-namespace=${sessionNamespace}`];
  common.push(`--oidc-issuer-url=${url}`, `--oidc-client-id=${clientID}`, `--oidc-ca-file=${caFile}`);
  const log: string[] = [];
  let replicas: Awaited<ReturnType<typeof startReplica>>[] = [];
  const stopReplicas = () => Promise.all(replicas.map((replica) => replica.stop()));
  const start = async (...flags: string[]) => {
    await stopReplicas();
    replicas = await Promise.all([1, 2].map(() => startReplica([...common, ...flags], log)));
    ingress.backends.splice(0, Infinity, ...replicas.map(({ host, port }) => ({ host, port })));
  };
  return { ...ingress, log, start, stop: () => (ingress.stop(), stopReplicas()) };
}

async function startTeam(folder: string) {
  const kubeconfig = installAccount(folder);
  const [impersonating, byToken] = [await newDashboard(kubeconfig), await newDashboard(kubeconfig)];
  const provider = await startProvider(issuer(), clientSecret, [impersonating.url, byToken.url]);
  const scope = { apiVersion: 'fleetlens.io/v1alpha1', kind: 'Scope', metadata: { name: 'tenant' } };
  const spec = { targetCluster: { clusterNames: ['m1', 'm2'] } };
  administer('kubectl', 'apply --validate=false -f -', JSON.stringify({ ...scope, spec }));
  administer('fleetlens', 'grant oidc:sre --group --role cluster-admin --cluster m1,m2,m3 -A --scope all,view,tenant,m1');
  administer('fleetlens', 'grant oidc:bob@example.com --role view --cluster m1 -n default --scope tenant');
  administer('fleetlens', 'grant host:readers --group --role view --cluster m2 -A --scope view');
  await impersonating.start('--impersonate');
  return { ...impersonating, byToken, provider };
}

interface Fixtures {
  /** Opens a browser of its own, with no cookies. */
  newBrowser: () => Promise<Page>;
  /** Opens a view in a new browser, and signs in on the way. */
  signIn: (account: string, path?: string, url?: string) => Promise<Page>;
}

export const test = base.extend<Fixtures, { team: Awaited<ReturnType<typeof startTeam>> }>({
  team: [
    async ({}, use) => {
      const folder = mkdtempSync(join(tmpdir(), 'fleetlens-team-'));
      const team = await startTeam(folder);
      await use(team);
      await Promise.all([team.stop(), team.byToken.stop()]);
      team.provider.stop();
      rmSync(folder, { recursive: true });
    },
    { scope: 'worker', timeout: 120_000 },
  ],
  // Every test fails on an exception, a breach of the page's policy, or a token that reaches a browser or a log.
  newBrowser: async ({ browser, team }, use) => {
    const contexts: BrowserContext[] = [];
    const faults: string[] = [];
    const seen: string[] = [];
    await use(async () => {
      const context = await browser.newContext({ ignoreHTTPSErrors: true });
      contexts.push(context);
      context.on('weberror', (error) => faults.push(String(error.error().stack)));
      context.on('console', (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()));
      context.on('response', async (response) => {
        seen.push(response.url(), JSON.stringify(response.headers()));
        // A redirect has no body, and nor has a page that is gone.
        if (/^\/(session|auth)/.test(new URL(response.url()).pathname)) seen.push(await response.text().catch(() => ''));
      });
      return context.newPage();
    });
    for (const context of contexts) {
      seen.push(JSON.stringify(await context.cookies()));
      await context.close();
    }
    const everything = [...seen, ...team.log, ...team.byToken.log].join('\n');
    expect([clientSecret, ...team.provider.tokens].filter((token) => everything.includes(token))).toEqual([]);
    expect(faults).toEqual([]);
  },
  signIn: async ({ newBrowser, team }, use) => {
    await use(async (account, path = '/', url = team.url) => {
      const page = await newBrowser();
      await page.goto(url + path);
      await answerProvider(page, account);
      await page.waitForURL((now) => now.origin === url);
      return page;
    });
  },
});
