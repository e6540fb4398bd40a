import { defineConfig } from '@playwright/test';
import config from './playwright.config';

// test/index runs this one file, on its own fleet, so that no second OpenSearch has to start.
export default defineConfig({
  ...config,
  outputDir: 'test-results/indexed',
  projects: [{ name: 'indexed', testMatch: 'indexed.ts' }],
});
