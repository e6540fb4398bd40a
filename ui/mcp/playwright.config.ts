import { defineConfig } from '@playwright/test';

// Playwright is only the runner here, and starts no browser. The tests share one fleet, and run in the order that they stand in.
export default defineConfig({ workers: 1, forbidOnly: true, reporter: 'list', timeout: 120_000, expect: { timeout: 60_000 } });
