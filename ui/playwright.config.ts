import { defineConfig } from '@playwright/test';
import { execSync } from 'node:child_process';

function chromium(): string {
  try {
    return process.env.CHROMIUM ?? execSync('command -v chromium || command -v chromium-browser', { encoding: 'utf8' }).trim();
  } catch {
    throw new Error('The tests need chromium on the PATH, or its full path in CHROMIUM.');
  }
}

// The tests share one fleet. Two run at a time, and those that add a member or break the fleet run alone, after the rest.
export default defineConfig({
  testDir: 'tests',
  workers: 2,
  projects: [
    // These run one after another, so they begin first, or the other worker would wait for them.
    { name: 'team', testMatch: 'sso.spec.ts' },
    { name: 'healthy', testIgnore: ['sso.spec.ts', '*live.spec.ts', 'faults.spec.ts'], fullyParallel: true },
    { name: 'live', testMatch: '*live.spec.ts', workers: 1, dependencies: ['team', 'healthy'] },
    { name: 'faults', testMatch: 'faults.spec.ts', dependencies: ['live'] },
  ],
  forbidOnly: true,
  reporter: 'list',
  timeout: 120_000,
  expect: { timeout: 30_000 },
  use: {
    viewport: { width: 1366, height: 768 },
    actionTimeout: 30_000,
    reuseContext: true, // a new one is a new window, which costs a second
    screenshot: 'only-on-failure',
    launchOptions: { executablePath: chromium(), args: ['--disable-gpu', '--disable-quic'] },
  },
});
