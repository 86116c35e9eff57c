// What the program says about itself, and that the manual says the same.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ALL_SETTINGS } from '../../../src/cli/flags/table.ts';
import { PAGES } from '../../../src/cli/help-pages.ts';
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

test('--help speaks of deploys, and has an example of each command', async () => {
  const { code, stdout } = await command(['--help']);
  expect(code).toBe(0);
  expect(stdout).toMatch(/Makes a deploy[^]*Examples:\n {2}specgate run --atomic/);
  expect(stdout.match(/(?<=^ {2}specgate )\w+/gm)).toEqual(Object.keys(PAGES));
});

test.each(Object.entries(PAGES))('`%s --help` fits a screen, and --help-all has the rest', async (name, page) => {
  const [short, all] = await Promise.all([command([name, '--help']), command([name, '--help-all'])]);
  expect([short.code, all.code]).toEqual([0, 0]);
  const lines = short.stdout.trimEnd().split('\n');
  expect(lines.length).toBeLessThanOrEqual(60);
  expect(lines.filter((line) => line.length > 80)).toEqual([]);
  expect(short.stdout).toContain(`Examples:\n  specgate ${name}`);
  expect(flags(short.stdout).toSorted()).toEqual([...page.commonFlags, 'help-all'].toSorted());
  const inExamples = page.examples.flatMap((line) => line.split(' -- ')[0].match(/(?<=--)[\w-]+/g) ?? []);
  expect(flags(all.stdout)).toEqual(expect.arrayContaining([...page.commonFlags, ...inExamples]));
});

test('`run --help` has the exit codes, and is also `help run`', async () => {
  const { stdout } = await command(['run', '--help']);
  expect(stdout.split('Exit codes:')[1].match(/(?<=^ {2})\d/gm)).toEqual(['0', '2', '3', '4', '5', '6']);
  expect((await command(['help', 'run'])).stdout).toBe(stdout);
});

test("--help-all has each command's own defaults, and puts the TLS flags last", async () => {
  for (const [name, follow] of Object.entries({ run: 'off', serve: 'on' })) {
    const { stdout } = await command([name, '--help-all']);
    expect(/--follow[^]*?\(default:\s+(\w+)\)/.exec(stdout)[1]).toBe(follow);
    expect(flags(stdout).slice(flags(stdout).findIndex(isTls), -1).every(isTls)).toBe(true);
  }
});

test('a mistyped flag is pointed to a flag that --help leaves out', async () => {
  const { code, stderr } = await command(['run', '--lock-timeot', '1s', '--', 'true']);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/Did you mean --lock-timeout[^]*--help-all/)]);
});

test('docs/configuration.md has each flag of --help-all with its default, and no other', async () => {
  const rows = [...read('docs/configuration.md').matchAll(/^\| `--([\w-]+)[^|]*(?:\\\|[^|]*)*\| (?:`([^`]+)`)?/gm)];
  const documented = rows.flatMap(([, flag, fallback]) =>
    flag.startsWith('FRONT') ? FRONTS.map(({ name }) => [flag.replace('FRONT', name), fallback]) : [[flag, fallback]],
  );
  const settings = Object.values(ALL_SETTINGS).flat();
  expect(Object.fromEntries(documented.filter(([flag]) => !flag.startsWith('no-')))).toEqual(
    Object.fromEntries(settings.map(({ flag, fallback }) => [flag, fallback])),
  );
  const pages = await Promise.all(['run', 'serve'].map((name) => command([name, '--help-all'])));
  const shown = new Set(pages.flatMap(({ stdout }) => flags(stdout)));
  expect(shown).toEqual(new Set([...documented.map(([flag]) => flag), 'help-all']));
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
