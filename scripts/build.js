// Compiles src/ into dist/, starting empty so that a removed source file leaves nothing behind to be packed.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync } from 'node:fs';

const TSC = 'node_modules/.bin/tsc';

// A global install from a git URL ends up here: npm passes --global on to the install that should fetch the compiler.
if (!existsSync(TSC)) {
  console.error(`specgate cannot be built without its development dependencies.
  In a clone, run:  npm ci --include=dev
  From a git URL:   npm install --global "$(npm pack --silent GIT_URL)"`);
  process.exit(1);
}

rmSync('dist', { recursive: true, force: true });
const { status } = spawnSync(TSC, { stdio: 'inherit' });
if (status !== 0) process.exit(status ?? 1);
chmodSync('dist/cli/main.js', 0o755);
