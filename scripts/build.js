// Compiles src/ into dist/, starting empty so that a removed source file leaves nothing behind to be packed.
import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
execFileSync('node_modules/.bin/tsc', { stdio: 'inherit' });
chmodSync('dist/cli/main.js', 0o755);
