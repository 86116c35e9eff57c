// Compiles src/ and page/ into dist/, starting empty so that a removed source file leaves nothing behind to be packed.
// dist/ gets one module for each source file, and dist/bin the bundle of them that users run.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';

const TSC = 'node_modules/.bin/tsc';

function run(program, ...args) {
  const { status } = spawnSync(program, args, { stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}

// A global install from a git URL ends up here: npm passes --global on to the install that should fetch the compiler.
if (!existsSync(TSC)) {
  // Without --install-links, npm would report success and leave a link to a clone that it has removed.
  if (process.env.npm_config_install_links !== 'true') {
    console.error(`specgate cannot be built without its development dependencies.
  In a clone, run:  npm ci --include=dev
  From a git URL:   npm install --global --install-links GIT_URL`);
    process.exit(1);
  }
  run('npm', 'ci', '--global=false', '--prefix=.', '--include=dev', '--ignore-scripts');
}

rmSync('dist', { recursive: true, force: true });
run(TSC);
chmodSync('dist/cli/main.js', 0o755);

// The page becomes a module of strings, so that the sidecar reads no file to serve it.
const { buildSync } = await import('esbuild');
const bundled = (entry) =>
  buildSync({ entryPoints: [entry], bundle: true, format: 'esm', write: false }).outputFiles[0].text;
const files = {
  '': { type: 'text/html', text: readFileSync('page/index.html', 'utf8') },
  '/icon.svg': { type: 'image/svg+xml', text: readFileSync('page/icon.svg', 'utf8') },
  '/page.css': { type: 'text/css', text: readFileSync('page/page.css', 'utf8') },
  '/page.js': { type: 'text/javascript', text: bundled('page/main.ts') },
};
writeFileSync('dist/telemetry/page-files.js', `export const PAGE_FILES = ${JSON.stringify(files)};\n`);

const { bundleLauncher, bundleProgram } = await import('./bundle.js');
await bundleLauncher('from-files', 'dist/bin/specgate.cjs');
await bundleProgram();
run(process.execPath, 'scripts/code-cache.js');
