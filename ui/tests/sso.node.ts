import { expect, test } from '@playwright/test';
import { tab } from './fleet';
import { answerProvider, openShell, startIngress, type Backend } from './sso-ingress';
import { startProvider, type Issuer } from './sso-provider';

/** What test/node has set up: the chart's dashboard behind a node port, and a pod named counter in the member eu-1. */
interface Lab {
  issuer: Issuer;
  clientSecret: string;
  dashboard: Backend;
  ingressPort: number;
  namespace: string;
}

test.use({ ignoreHTTPSErrors: true });

test("someone signs in to the chart's dashboard, and sees a real pod, its log and a shell", async ({ page }) => {
  const { issuer, clientSecret, dashboard, ingressPort, namespace }: Lab = JSON.parse(process.env.FLEETLENS_NODE!);
  const ingress = await startIngress(issuer, ingressPort);
  ingress.backends.push(dashboard);
  const provider = await startProvider(issuer, clientSecret, [ingress.url], new URL(issuer.url).hostname);
  try {
    await expect.poll(async () => (await page.request.get(`${ingress.url}/healthz`)).ok()).toBe(true); // kube-proxy may lag
    await page.goto(`${ingress.url}/browse/pods`);
    await answerProvider(page, 'alice');
    await page.getByLabel('Your namespace').fill(namespace);
    await page.keyboard.press('Enter');
    await expect(page.getByRole('row').filter({ hasText: 'counter' })).toContainText('Running');
    await page.getByRole('link', { name: 'counter' }).click();

    await tab(page, 'Shell').click();
    const screen = await openShell(page, 'eu-1');
    await page.keyboard.type('echo "in $(hostname)"; echo "from the shell" >/proc/1/fd/1\n');
    await expect(screen).toContainText('in counter');
    await tab(page, 'Logs').click();
    await expect(page.getByRole('region', { name: 'Log' })).toContainText(/started.*from the shell/s);
  } finally {
    ingress.stop();
    provider.stop();
  }
});
