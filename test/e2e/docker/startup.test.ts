// Flags, addresses and the socket file.
import { existsSync, lstatSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  api,
  freePort,
  SPECGATE,
  specgate,
  start,
  startDockerSidecar,
  startScriptedUpstream,
  startSidecar,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const pong = () => startScriptedUpstream((_request, response) => response.end('OK'));
const front = (dir: string) => [
  '--docker-listen',
  `unix://${dir}/in.sock`,
  '--docker-upstream',
  `unix://${dir}/up.sock`,
];

describe('a wrong flag exits 2 and says what to type', () => {
  test.each([
    [['--docker-lisen', 'x'], '--docker-listen'],
    [['--policy', 'lax'], 'strict, spec'],
    [['--docker-listen', '/somewhere/in.sock'], 'unix:///somewhere/in.sock'],
    [['--docker-upstream', 'ftp://127.0.0.1:1'], 'unix://'],
    [['--admin-listen', '9470'], 'http://'],
    [['--max-body', 'lots'], 'MiB'],
  ])('%j', async (args, hint) => {
    const dir = tempDir();
    expect(await specgate(['serve', ...front(dir), ...args])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(hint),
    });
    expect(existsSync(join(dir, 'in.sock'))).toBe(false);
  });
});

describe('the socket file', () => {
  test('is replaced when a killed sidecar left it behind', async () => {
    const upstream = await pong();
    const killed = await startDockerSidecar(upstream.host);
    await killed.stop('SIGKILL');
    expect(lstatSync(killed.socket).isSocket()).toBe(true);
    await startSidecar(['--docker-listen', killed.host, '--docker-upstream', upstream.host]);
    expect((await killed.api.get('/_ping')).text).toBe('OK');
  });

  test('is not taken from a live server', async () => {
    const [live, upstream] = [await pong(), await pong()];
    const result = await specgate(['serve', '--docker-listen', live.host, '--docker-upstream', upstream.host]);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(`${live.socket} is in use`) });
    expect((await api(live.host).get('/_ping')).text).toBe('OK');
  });

  test.each([
    ['a file', (path) => writeFileSync(path, 'precious')],
    ['a directory', (path) => mkdirSync(path)],
    ['a link', (path) => symlinkSync('elsewhere', path)],
  ])('never replaces %s', async (_what, make) => {
    const dir = tempDir();
    const path = join(dir, 'in.sock');
    make(path);
    const before = lstatSync(path);
    const result = await specgate(['serve', ...front(dir)]);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(path) });
    expect(result.stderr).toContain('not a socket');
    expect(lstatSync(path)).toMatchObject({ ino: before.ino, mode: before.mode, size: before.size });
  });
});

describe('an unreachable upstream', () => {
  test.each([
    ['a read', 'GET', '/v1.41/info', {}],
    ['a write', 'POST', '/v1.41/services/web/update?version=1', {}],
    ['an upgrade', 'POST', '/session', { Connection: 'Upgrade', Upgrade: 'h2c' }],
  ])("gives %s a 502 in Docker's shape that names the socket", async (_what, method, path, headers) => {
    const socket = join(tempDir(), 'absent.sock');
    const sidecar = await startDockerSidecar(`unix://${socket}`);
    expect(await sidecar.api.send(method, path, method === 'GET' ? undefined : {}, headers)).toMatchObject({
      status: 502,
      headers: { 'content-type': 'application/json' },
      json: { message: expect.stringContaining(socket) },
    });
  });
});

suite('a sidecar', ['namespace'], () => {
  test('listens on and dials TCP, set from the environment', async () => {
    const inner = `tcp://127.0.0.1:${await freePort()}`;
    const outer = `tcp://127.0.0.1:${await freePort()}`;
    await startSidecar(['--docker-listen', inner, '--docker-upstream', (await pong()).host]);
    await startSidecar([], {
      env: { SPECGATE_DOCKER_LISTEN: ` ${outer.toUpperCase()}/\n`, SPECGATE_DOCKER_UPSTREAM: inner },
    });
    expect((await api(outer).get('/_ping')).text).toBe('OK');
  });

  test('logs text, not JSON, on a terminal', async () => {
    const dir = tempDir();
    const pidFile = join(dir, 'pid');
    const command = `echo $$ >${pidFile}; exec "$NODE" "$SCRIPT" serve ${front(dir).join(' ')}`;
    const env = { SHELL: '/bin/sh', NODE: process.execPath, SCRIPT: SPECGATE };
    const terminal = start('script', ['--quiet', '--return', '--command', command, '/dev/null'], { env });
    await terminal.until('the first line', () => terminal.stdout.includes('ready'));
    expect(terminal.stdout).toContain('INFO');
    expect(terminal.stdout).not.toContain('"msg"');
    process.kill(Number(readFileSync(pidFile, 'utf8')));
    expect(await terminal.exited).toBe(0);
  });
});
