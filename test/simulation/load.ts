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

export async function load(replacement?: Replacement): Promise<typeof import('./simulate.ts')> {
  const { outputFiles } = await build({
    entryPoints: [join(HERE, 'simulate.ts')],
    bundle: true,
    write: false,
    format: 'cjs',
    platform: 'node',
    packages: 'external',
    logLevel: 'error',
    inject: [join(HERE, 'platform.ts')],
    plugins: replacement ? [VIRTUAL_SLEEP, replacing(replacement)] : [VIRTUAL_SLEEP],
  });
  const module = { exports: undefined };
  const run = compileFunction(outputFiles[0].text, ['module', 'require'], { filename: 'simulation.bundle.js' });
  run(module, createRequire(import.meta.url));
  return module.exports;
}
