// Bundles the simulation with the source, in memory. The bundler puts the virtual platform under the real code, and can
// swap a module for a broken one.
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compileFunction } from 'node:vm';
import { build, type Plugin } from 'esbuild';

const HERE = dirname(fileURLToPath(import.meta.url));

/** A module's path from src/guard, and the exports that replace its own, which are in `real`. */
export type Replacement = readonly string[];

function replacing([name, source]: Replacement): Plugin {
  const path = join(HERE, '../../src/guard', `${name}.ts`);
  const real = JSON.stringify(`${path}?real`);
  const contents = `import * as real from ${real};\nexport * from ${real};\n${source}`;
  return {
    name: 'replace',
    setup: (bundler) =>
      bundler.onLoad({ filter: new RegExp(`/${name.split('/').at(-1)}\\.ts$`) }, (file) =>
        file.path === path && !file.suffix ? { contents, resolveDir: dirname(path) } : undefined,
      ),
  };
}

const VIRTUAL_SLEEP: Plugin = {
  name: 'sleep',
  setup: (bundler) =>
    bundler.onResolve({ filter: /^node:timers\/promises$/ }, () => ({ path: join(HERE, 'timers.ts') })),
};

/** Node's own runs on another thread, and would end at no fixed virtual time. */
const GZIP_AT_ONCE: Plugin = {
  name: 'gzip',
  setup(bundler) {
    const contents = `import { gzipSync } from 'zlib';
      export { gunzipSync } from 'zlib';
      export const gzip = (data, done) => done(null, gzipSync(data));`;
    bundler.onResolve({ filter: /^node:zlib$/ }, ({ importer }) =>
      importer.endsWith('archive.ts') ? { path: 'zlib', namespace: 'gzip' } : undefined,
    );
    bundler.onLoad({ filter: /^zlib$/, namespace: 'gzip' }, () => ({ contents }));
  },
};

/** A front gets its connection to the upstream from the simulation, and hands its routes over in place of a listener. */
const NO_SOCKETS: Replacement[] = [
  ['../relay/http/client', 'export function HttpClient(upstream) { return upstream.client; }'],
  ['../relay/http/relay', 'export function HttpRelay({ api, client }) { client.api = api; }'],
];

export function load(replacement?: Replacement): Promise<typeof import('./simulate.ts')> {
  return bundle('simulate.ts', replacement ? [replacing(replacement)] : []);
}

export function loadKills(replacement?: Replacement): Promise<typeof import('./kills/sweep.ts')> {
  const replacements = replacement ? [...NO_SOCKETS, replacement] : NO_SOCKETS;
  return bundle('kills/sweep.ts', [GZIP_AT_ONCE, ...replacements.map(replacing)]);
}

async function bundle(entry: string, plugins: Plugin[]) {
  const { outputFiles } = await build({
    entryPoints: [join(HERE, entry)],
    bundle: true,
    write: false,
    format: 'cjs',
    platform: 'node',
    packages: 'external',
    logLevel: 'error',
    inject: [join(HERE, 'platform.ts')],
    plugins: [VIRTUAL_SLEEP, ...plugins],
  });
  const module = { exports: undefined };
  const run = compileFunction(outputFiles[0].text, ['module', 'require'], { filename: 'simulation.bundle.js' });
  run(module, createRequire(import.meta.url));
  return module.exports;
}
