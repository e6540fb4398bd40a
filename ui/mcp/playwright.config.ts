import { defineConfig } from '@playwright/test';

// Playwright is only the runner here, and starts no browser. The tests share one fleet, and run in the order that they stand in.
export default defineConfig({
  // A run empties its output folder, and the dashboard's test of indexed kinds may be downloading to its own meanwhile.
  outputDir: '../test-results/mcp',
  workers: 1,
  forbidOnly: true,
  reporter: 'list',
  timeout: 120_000,
  expect: { timeout: 60_000 },
});
