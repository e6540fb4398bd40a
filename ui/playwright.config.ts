import { defineConfig } from '@playwright/test';
import { execSync } from 'node:child_process';

function chromium(): string {
  try {
    return process.env.CHROMIUM ?? execSync('command -v chromium || command -v chromium-browser', { encoding: 'utf8' }).trim();
  } catch {
    throw new Error('The tests need chromium on the PATH, or its full path in CHROMIUM.');
  }
}

// The tests share one fleet, so they run one at a time, and those that break it run last.
export default defineConfig({
  testDir: 'tests',
  workers: 1,
  projects: [{ testIgnore: 'faults.spec.ts' }, { name: 'faults', testMatch: 'faults.spec.ts' }],
  forbidOnly: true,
  reporter: 'list',
  timeout: 120_000,
  expect: { timeout: 30_000 },
  use: {
    viewport: { width: 1366, height: 768 },
    actionTimeout: 30_000,
    screenshot: 'only-on-failure',
    launchOptions: { executablePath: chromium(), args: ['--disable-gpu', '--disable-quic'] },
  },
});
