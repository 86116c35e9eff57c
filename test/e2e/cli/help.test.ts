// What the program says about itself, and that the manual says the same.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ALL_SETTINGS } from '../../../src/cli/flags/table.ts';
import { FRONTS } from '../../../src/fronts/index.ts';
import { ROOT, startCollector } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { command } from '../../lab/commands.ts';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const flags = (text: string) => text.match(/(?<=^ {2}--)[\w-]+/gm);
const isTls = (flag: string) => /-(cert|key|ca)$/.test(flag);

test('--version is the package’s', async () => {
  expect(await command(['--version'])).toMatchObject({
    code: 0,
    stdout: `${JSON.parse(read('package.json')).version}\n`,
  });
});

test('--help has an example of each command', async () => {
  const { code, stdout } = await command(['--help']);
  expect(code).toBe(0);
  expect(stdout.match(/(?<=^ {2}specgate )\w+/gm)).toEqual(['serve', 'run', 'locks', 'explain', 'doctor', 'health']);
});

test('`run --help` opens with an example, has the defaults of `run`, and puts the TLS flags last', async () => {
  const { stdout } = await command(['run', '--help']);
  expect(stdout).toMatch(/^Examples:\n {2}specgate run -- docker/);
  expect(/--follow[^]*?\(default:\s+(\w+)\)/.exec(stdout)[1]).toBe('off');
  expect(flags(stdout).slice(0, 14)).toEqual(
    expect.arrayContaining(['atomic', 'policy', 'docker-upstream', 'nomad-upstream']),
  );
  expect(flags(stdout).slice(flags(stdout).findIndex(isTls)).every(isTls)).toBe(true);
  const ofServe = flags((await command(['serve', '--help'])).stdout);
  const ofDeploy = ['allow-empty', 'atomic', 'lock', 'lock-timeout', 'logs', 'retry', 'wait', 'wait-timeout'];
  expect(flags(stdout).toSorted()).toEqual([...ofServe, ...ofDeploy].toSorted());
});

test('`serve --help` opens with an example and the addresses, and puts the TLS flags last', async () => {
  const { stdout } = await command(['serve', '--help']);
  expect(stdout).toMatch(/^Examples:\n {2}specgate serve --docker-listen/);
  expect(/--follow[^]*?\(default:\s+(\w+)\)/.exec(stdout)[1]).toBe('on');
  expect(flags(stdout).slice(0, 2)).toEqual(['docker-listen', 'docker-upstream']);
  expect(flags(stdout).slice(flags(stdout).findIndex(isTls)).every(isTls)).toBe(true);
});

test('`explain --help` opens with an example, and has only the flags that it reads', async () => {
  const { stdout } = await command(['explain', '--help']);
  expect(stdout).toMatch(/^Examples:\n {2}specgate explain shop/);
  expect(flags(stdout).filter((flag) => !isTls(flag))).toEqual([
    'json',
    'admin-listen',
    'docker-upstream',
    'nomad-upstream',
  ]);
});

test('docs/configuration.md has each flag of --help with its default, and no other', async () => {
  const rows = [...read('docs/configuration.md').matchAll(/^\| `--([\w-]+)[^|]*(?:\\\|[^|]*)*\| (?:`([^`]+)`)?/gm)];
  const documented = rows.flatMap(([, flag, fallback]) =>
    flag.startsWith('FRONT') ? FRONTS.map(({ name }) => [flag.replace('FRONT', name), fallback]) : [[flag, fallback]],
  );
  const settings = Object.values(ALL_SETTINGS).flat();
  expect(Object.fromEntries(documented.filter(([flag]) => !flag.startsWith('no-')))).toEqual(
    Object.fromEntries(settings.map(({ flag, fallback }) => [flag, fallback])),
  );
  const shown = (await command(['run', '--help'])).stdout.match(/(?<=^ {2}--)[\w-]+/gm);
  expect(shown.toSorted()).toEqual(documented.map(([flag]) => flag).toSorted());
});

suite('doctor', ['namespace'], () => {
  const telemetry = async (env: NodeJS.ProcessEnv) => (await command(['doctor'], env)).stdout.split('\ntelemetry\n')[1];

  test('tries the collector, and names a variable that is wrong', async () => {
    const { url, close } = await startCollector();
    expect(await telemetry({})).toContain('nothing is exported');
    expect(await telemetry({ OTEL_EXPORTER_OTLP_ENDPOINT: url })).toBe(
      ['traces', 'metrics', 'logs'].map((signal) => `  ok    ${url} takes ${signal} over http/protobuf\n`).join(''),
    );
    await close();
    const report = await telemetry({ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: url, OTEL_TRACES_SAMPLER: 'often' });
    expect(report).toMatch(/fail +OTEL_TRACES_SAMPLER[^]*fail .* does not take traces .*ECONNREFUSED/);
  });
});
