// Bundles the compiled modules and their libraries into dist/bin. Finding and reading 1,000 files took most of a start.
import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { BUNDLE_FILE } from '../dist/launch/compile.js';
import { notices } from './notices.js';

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));

const COMMON_JS = {
  bundle: true,
  platform: 'node',
  format: 'cjs',
  target: 'node20.3',
  // Each import() becomes a require(), which still runs its module only when it is reached.
  supported: { 'dynamic-import': false },
  // A module that looks for a file beside itself would not find it.
  logOverride: { 'empty-import-meta': 'error' },
};

/** esbuild keys each module by its path. V8 then makes 1,000 kinds of object, which took a tenth of a start. */
const MODULE_NAME = /(__(?:esm|commonJS)\(\s*\{\s*)"[^"]*"/g;

/** Replaces what the modules do to find files: the bundle has to work with none beside it. */
const selfContained = {
  name: 'self-contained',
  setup(bundler) {
    bundler.onLoad({ filter: /dist.cli.version\.js$/ }, () => ({ contents: `export const VERSION = '${version}';` }));
    bundler.onLoad({ filter: /dist.telemetry.propagation\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace('createRequire(import.meta.url)', 'require'),
    }));
  },
};

export async function bundleProgram() {
  const { outputFiles, metafile } = await build({
    ...COMMON_JS,
    entryPoints: ['dist/cli/main.js'],
    // What is unused can be left out only of a library's ES modules.
    mainFields: ['module', 'main'],
    conditions: ['module'],
    plugins: [selfContained],
    // Names stay, and lines stay short, so that a stack in the log can be followed.
    minifyWhitespace: true,
    lineLimit: 160,
    legalComments: 'none',
    metafile: true,
    write: false,
  });
  const code = outputFiles[0].text.replace(/^#!.*\n/, '').replaceAll(MODULE_NAME, '$1load');
  const foreign = /.*\P{ASCII}.*/u.exec(/\P{ASCII}/u.test(code) ? code : '');
  if (foreign) throw new Error(`the bundle is read as ASCII, so this line needs an escape: ${foreign[0]}`);
  const comment = notices(Object.keys(metafile.inputs)).replaceAll(/^/gm, '// ');
  writeFileSync(`dist/bin/${BUNDLE_FILE}`, `(function (require, __filename, __dirname) {${code}})\n${comment}\n`);
}

export async function bundleLauncher(name, outfile) {
  await build({ ...COMMON_JS, entryPoints: [`dist/launch/${name}.js`], outfile });
}
