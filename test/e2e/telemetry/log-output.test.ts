// A log that takes no more lines holds up neither traffic nor a stop.
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { api, defer, freePort, idleJob, startScriptedUpstream, tempDir } from '../../lab/index.ts';
import { must, start } from '../../lab/process.ts';
import { ROOT } from '../../lab/programs.ts';
import { SPECGATE } from '../../lab/sidecar.ts';
import { adminListener } from '../../lab/telemetry.ts';

async function fullPipe() {
  const path = join(tempDir(), 'log');
  await must('mkfifo', [path]);
  const descriptor = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  defer(() => closeSync(descriptor));
  expect(() => {
    for (;;) writeSync(descriptor, Buffer.alloc(4096));
  }).toThrow('EAGAIN');
  return path;
}

test.skipIf(process.platform !== 'linux').each([
  ['json', 'a full disk', async () => '/dev/full'],
  ['text', 'a full disk', async () => '/dev/full'],
  ['json', 'a stalled reader', fullPipe],
  ['text', 'a stalled reader', fullPipe],
])('a %s log with %s stops neither writes nor SIGTERM', async (format, _name, output) => {
  const upstream = await startScriptedUpstream((_request, response) => response.end('{}'));
  const listen = `unix://${join(tempDir(), 'nomad.sock')}`;
  const { url: admin, args } = await adminListener();
  const flags = ['--nomad-listen', listen, '--nomad-upstream', upstream.host, ...args];
  const command = [process.execPath, SPECGATE, 'serve', ...flags, '--log-format', format];
  const sidecar = start('sh', ['-c', 'exec "$@" 2>"$LOG"', 'sh', ...command], { env: { LOG: await output() } });
  await sidecar.until('it listens', () =>
    api(admin)
      .get('/livez')
      .catch(() => undefined),
  );
  for (let i = 0; i < 5; i++) await api(listen).ok('PUT', '/v1/jobs', { Job: idleJob() });
  expect((await api(admin).get('/metrics')).text).toMatch(/^specgate_log_dropped_total 0$/m);
  expect(await sidecar.stop()).toBe(0);
});

test('lines past the limit are counted, and reported when the reader is back', async () => {
  const contents = `
    import { createLogger, droppedLogLines } from './src/telemetry/log.ts';
    const log = await createLogger('info', 'json');
    for (let i = 0; i < 8000; i++) log.info({ i }, 'x'.repeat(1000));
    console.log(droppedLogLines());
    process.stdin.resume();`;
  // tsx would start a child that shares stderr, which makes it blocking.
  const stdin = { contents, resolveDir: ROOT };
  const { outputFiles } = await build({
    stdin,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    write: false,
  });
  const logger = start(process.execPath, ['--input-type=module', '-e', outputFiles[0].text], { cwd: ROOT });
  logger.child.stderr.pause();
  const dropped = Number(await logger.until('the count', () => logger.stdout));
  logger.child.stderr.resume();
  await logger.until('the report', () => logger.stderr.endsWith('were dropped"}\n'));
  const lines = logger.stderr.match(/^\{.*/gm).map((line) => JSON.parse(line));
  expect(dropped).toBeGreaterThan(0);
  expect(lines.pop()).toMatchObject({ level: 'error', dropped });
  expect(lines.map(({ i }) => i)).toEqual([...Array(8000 - dropped).keys()]);
});

test('a text log spells out the caller of a write', async () => {
  const upstream = await startScriptedUpstream((_request, response) => response.end('{}'));
  const listen = `http://127.0.0.1:${await freePort()}`;
  const flags = ['--nomad-listen', listen, '--nomad-upstream', upstream.host, '--log-format', 'text'];
  const sidecar = start(process.execPath, [SPECGATE, 'serve', ...flags]);
  await sidecar.until('it is ready', () => sidecar.stderr.includes('ready'));
  await api(listen, { 'User-Agent': 'deployer/1' }).ok('PUT', '/v1/jobs', { Job: idleJob('shop') });
  const line = await sidecar.until('the line of the write', () => /.*shop.*\n/.exec(sidecar.stderr)?.[0]);
  expect(line).toContain('<address "127.0.0.1", userAgent "deployer/1">');
});
