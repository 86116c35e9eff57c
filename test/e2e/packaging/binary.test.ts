// The single executable, alone in a folder, with no Node on PATH.
import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test, vi } from 'vitest';
import { BUNDLE_FILE, CACHE_FILE } from '../../../src/launch/compile.ts';
import { newService } from '../../lab/docker-writes.ts';
import { expectGuards } from '../../lab/expect-guards.ts';
import {
  api,
  must,
  program,
  ROOT,
  run,
  type Swarm,
  start,
  startCollector,
  startSwarm,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { expectTraced } from './traces.ts';

const { version, dependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const BUILD = 'scripts/build-binary.js';

vi.setConfig({ hookTimeout: 400_000 });

suite('the single executable', ['swarm', 'docker', 'node-24'], () => {
  let swarm: Swarm;
  let binary: string;
  let options: { cwd: string; env: NodeJS.ProcessEnv };

  beforeAll(async () => {
    const cwd = tempDir();
    binary = join(cwd, 'specgate');
    [swarm] = await Promise.all([startSwarm(), must(process.execPath, [BUILD, binary], { cwd: ROOT })]);
    // The lab starts every program through this one.
    copyFileSync(await must('sh', ['-c', 'command -v setpriv']), join(cwd, 'setpriv'));
    options = { cwd, env: { PATH: cwd } };
  });

  test('prints its version and nothing else', async () => {
    expect(await run('node', ['--version'], options)).toMatchObject({ code: 127 });
    expect(await run(binary, ['--version'], options)).toEqual({ code: 0, stdout: `${version}\n`, stderr: '' });
  });

  test.each(['http/protobuf', 'grpc'])('saves a stale write, and exports its trace over %s', async (protocol) => {
    const collector = await startCollector({ grpc: protocol === 'grpc' });
    const host = `unix://${tempDir()}/docker.sock`;
    const args = ['serve', '--docker-listen', host, '--docker-upstream', swarm.host];
    const sidecar = start(binary, args, { ...options, env: { ...options.env, ...collector.env } });
    await sidecar.until('specgate to answer', () => api(host).get('/_ping'));
    await expectGuards(swarm, host);
    await expectTraced(sidecar, collector);
  });

  test('runs the docker CLI through a private sidecar', async () => {
    const collector = await startCollector();
    const path = await newService(swarm.api);
    const update = [
      program('docker'),
      'service',
      'update',
      '--detach',
      '--label-add',
      'by=run',
      path.split('/').at(-1),
    ];
    const env = { ...options.env, ...collector.env };
    await must(binary, ['run', '--docker-upstream', swarm.host, '--', ...update], { ...options, env });
    expect((await swarm.api.read(path)).Spec.Labels).toMatchObject({ by: 'run' });
    expect(collector.spans.map(({ attributes }) => attributes['specgate.outcome'])).toContain('forwarded');
  });

  test('carries the licence notice of each library', () => {
    const bytes = readFileSync(binary);
    const notices = bytes.subarray(bytes.indexOf('// The licences of the libraries')).toString('latin1', 0, 500_000);
    for (const name of ['@bufbuild/protobuf', '@grpc/grpc-js', '@opentelemetry/api', 'commander', 'pino'])
      expect(notices).toContain(`== ${name} ${dependencies[name]}\n`);
    expect(notices).toContain(readFileSync(join(ROOT, 'node_modules/pino/LICENSE'), 'utf8').match(/Copyright.*/)[0]);
  });

  test('is not made of a Node that is a shared library, and the build says why', async () => {
    const output = join(tempDir(), 'specgate');
    const refused = await run(program('node-24'), [BUILD, output], { cwd: ROOT });
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('keeps Node in a shared library') });
    expect(existsSync(output)).toBe(false);
  });
});

// V8 would refuse it without a word, and every start would take twice as long.
test('a Node with no flags accepts the code cache', async () => {
  const script = `
    import { readFileSync } from 'node:fs';
    import { compile } from '../launch/compile.js';
    console.log(compile('', readFileSync('${BUNDLE_FILE}'), readFileSync('${CACHE_FILE}')).cachedDataRejected);`;
  const options = { cwd: join(ROOT, 'dist/bin'), input: script };
  expect(await must(process.execPath, ['--input-type=module'], options)).toBe('false');
});
