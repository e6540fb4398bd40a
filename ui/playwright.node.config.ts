import { defineConfig } from '@playwright/test';
import usual from './playwright.config';

// test/node runs this against real nodes.
export default defineConfig({ ...usual, projects: [{ name: 'node', testMatch: '*.node.ts' }] });
