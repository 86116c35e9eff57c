// The package as a user gets it: packed, installed away from the checkout, and put in front of a real Swarm.
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { beforeAll, expect, test, vi } from 'vitest';
import { BUNDLE_FILE, CACHE_FILE } from '../../../src/launch/compile.ts';
import {
  api,
  closeLater,
  must,
  ROOT,
  run,
  type Swarm,
  start,
  startCollector,
  startSwarm,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { expectGuards } from '../../lab/expect-guards.ts';
import { npmRegistry } from '../../lab/npm-registry.ts';
import { copyOfSource } from './source.ts';
import { expectTraced } from './traces.ts';

const { version, dependencies, bundleDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const TARBALL = `specgate-${version}.tgz`;

// Installing from a git URL installs the compiler and every other development dependency first.
vi.setConfig({ testTimeout: 400_000 });

suite('the installed package', ['swarm'], () => {
  let swarm: Swarm;
  let source: Awaited<ReturnType<typeof copyOfSource>>;
  let env: NodeJS.ProcessEnv;

  beforeAll(async () => {
    const registry = await npmRegistry();
    closeLater(registry);
    await once(registry.listen(0, '127.0.0.1'), 'listening');
    [swarm, source] = await Promise.all([startSwarm(), copyOfSource()]);
    env = {
      // What `npm test` passes down would point npm back at the checkout, and lend it the checkout's compiler.
      ...Object.fromEntries(Object.keys(process.env).flatMap((name) => (/^npm_/i.test(name) ? [[name]] : []))),
      PATH: process.env.PATH.replaceAll(/[^:]*node_modules\/\.bin:?/g, ''),
      npm_config_userconfig: '/dev/null',
      npm_config_cache: tempDir(),
      npm_config_registry: `http://127.0.0.1:${(registry.address() as AddressInfo).port}`,
      npm_config_audit: 'false',
      npm_config_update_notifier: 'false',
    };
  });

  /** Runs `npm pack`, and returns the tarball once it is known to hold the product and nothing else. */
  async function pack(what: string) {
    const cwd = tempDir();
    // The manual hands this output to `npm install`, so a build must add nothing to it.
    expect(await must('npm', ['pack', '--silent', what], { cwd, env })).toBe(TARBALL);
    const bundled = bundleDependencies.map((name) => `--exclude=package/node_modules/${name}`);
    const packed = (await must('tar', [...bundled, '-tf', TARBALL], { cwd })).split('\n');
    const wanted = source.files.flatMap((file) => {
      // The image is built from the source, which is not in the package.
      if (file === 'deploy/Dockerfile') return [];
      return /^(deploy\/|docs\/|proto\/|package\.json$|README|CHANGELOG|LICENSE)/.test(file) ? file : [];
    });
    wanted.push(...['specgate.cjs', BUNDLE_FILE, CACHE_FILE].map((file) => `dist/bin/${file}`));
    expect(packed.sort()).toEqual(wanted.map((file) => `package/${file}`).sort());
    return join(cwd, TARBALL);
  }

  async function installAndGuard(...what: string[]) {
    const cwd = tempDir();
    await must('npm', ['install', '--global', '--prefix', cwd, ...what], { cwd, env });
    const specgate = join(cwd, 'bin/specgate');
    expect(await must(specgate, ['--version'], { cwd, env })).toBe(version);

    const host = `unix://${cwd}/docker.sock`;
    const collector = await startCollector();
    const args = ['serve', '--docker-listen', host, '--docker-upstream', swarm.host];
    const sidecar = start(specgate, args, { cwd, env: { ...env, ...collector.env } });
    await sidecar.until('specgate to answer', () => api(host).get('/_ping'));
    await expectGuards(swarm, host);
    await expectTraced(sidecar, collector);
    const installed = JSON.parse(
      await must('npm', ['ls', '--global', '--prefix', cwd, '--json', '--depth=1'], { env }),
    );
    expect(Object.keys(installed.dependencies.specgate.dependencies).sort()).toEqual(Object.keys(dependencies));
  }

  test('from `npm pack` in a used checkout guards a Swarm', async () => {
    symlinkSync(join(ROOT, 'node_modules'), join(source.dir, 'node_modules'));
    mkdirSync(join(source.dir, 'dist'));
    for (const stray of ['dist/removed.js', '.env']) writeFileSync(join(source.dir, stray), '');
    await installAndGuard(await pack(source.dir));
  });

  test('from a git URL guards a Swarm', async () => {
    await installAndGuard('--install-links', `git+file://${source.dir}`);
  });

  test('from a git URL without --install-links is refused, and the error says what works', async () => {
    const cwd = tempDir();
    const failed = await run('npm', ['install', '--global', '--prefix', cwd, `git+file://${source.dir}`], { cwd, env });
    expect(failed.code).not.toBe(0);
    expect(failed.stderr).toContain('npm install --global --install-links GIT_URL');
  });
});
