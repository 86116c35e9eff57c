// Lets `npm test` and `npm run demo` work in a fresh clone: installs the dependencies if they are missing, and builds.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

// `npm ci` builds through the prepare script.
const args = existsSync('node_modules/.bin/tsc') ? ['run', '--silent', 'build'] : ['ci', '--include=dev'];
process.exit(spawnSync('npm', args, { stdio: 'inherit' }).status ?? 1);
