import { defineConfig } from 'vite';

// The output is committed. Libraries have files of their own, and no name has a hash, so that a change to the
// dashboard's code rewrites little.
export default defineConfig({
  html: { cspNonce: '{{nonce}}' },
  build: {
    outDir: '../internal/ui/dist',
    emptyOutDir: true,
    target: ['chrome123', 'firefox128', 'safari17.5'],
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    reportCompressedSize: false,
    license: { fileName: 'assets/licenses.md' },
    rolldownOptions: {
      checks: { moduleLevelDirective: false, pluginTimings: false }, // "use client" means nothing without a server
      output: {
        entryFileNames: 'assets/[name].js',
        chunkFileNames: 'assets/[name].js',
        assetFileNames: 'assets/[name][extname]',
        codeSplitting: {
          groups: [
            { name: 'lib-react', test: /node_modules[\\/](react|react-dom|scheduler|@tanstack|wouter)[\\/]/ },
            { name: 'lib-editor', test: /node_modules[\\/](@codemirror|@lezer|yaml)[\\/]/ },
            { name: 'lib-terminal', test: /node_modules[\\/]@xterm[\\/]/ },
          ],
        },
      },
    },
  },
});
