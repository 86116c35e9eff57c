// build-binary.js [FILE]: makes one executable of the Node that runs this file and the bundle in dist/bin.
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { inject } from 'postject';
import { BUNDLE_FILE, CACHE_FILE } from '../dist/launch/compile.js';
import { bundleLauncher } from './bundle.js';

/** The mark in Node's executable that postject flips, to say that a program is inside. */
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';

const output = process.argv[2] ?? 'build/specgate';
const run = (program, ...args) => execFileSync(program, args, { stdio: 'inherit' });

function refuse(problem) {
  console.error(`${process.execPath} ${problem}. Build with a release of Node 20.12 or later from nodejs.org.`);
  process.exit(1);
}

if (!readFileSync(process.execPath).includes(FUSE))
  refuse('keeps Node in a shared library, or was built without support for single executables');
await import('node:sea').catch(() => refuse('is too old to put files in an executable'));

const cache = join('dist/bin', CACHE_FILE);
if (!existsSync(cache)) run(process.execPath, 'scripts/code-cache.js');

const scratch = mkdtempSync(join(tmpdir(), 'specgate-binary-'));
try {
  const [main, blob, config] = ['specgate.cjs', 'blob', 'config.json'].map((name) => join(scratch, name));
  await bundleLauncher('from-binary', main);
  const assets = { [BUNDLE_FILE]: join('dist/bin', BUNDLE_FILE), [CACHE_FILE]: cache };
  writeFileSync(config, JSON.stringify({ main, output: blob, assets, disableExperimentalSEAWarning: true }));
  run(process.execPath, '--experimental-sea-config', config);

  // A file left at the output after a failure would be a plain Node under specgate's name.
  const binary = join(scratch, 'specgate');
  copyFileSync(process.execPath, binary);
  chmodSync(binary, 0o755);
  if (process.platform === 'darwin') run('codesign', '--remove-signature', binary);
  await inject(binary, 'NODE_SEA_BLOB', readFileSync(blob), { sentinelFuse: FUSE, machoSegmentName: 'NODE_SEA' });
  if (process.platform === 'darwin') run('codesign', '--sign', '-', binary);
  mkdirSync(dirname(output), { recursive: true });
  // The old file may be running, and could then not be overwritten.
  rmSync(output, { force: true });
  copyFileSync(binary, output);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
console.log(`Wrote ${output}, with Node ${process.version} for ${process.platform} on ${process.arch}.`);
