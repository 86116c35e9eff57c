// What a process inherits and what signals do to it: `run` must not change the first, nor `serve` mishandle the second.
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { nowhere } from '../../lab/commands.ts';
import { defer, must, run, SPECGATE, start, startDockerSidecar, tempDir, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const RUN = `'${process.execPath}' '${SPECGATE}' run --`;

test.each([
  ['a file', 'RUN cat /dev/fd/3 3<file'],
  ['a file after a gap', 'RUN cat /dev/fd/7 7<file'],
  ['a pipe on a low number, as zsh gives it', 'RUN cat /dev/fd/11 11< <(cat file)'],
  ['a pipe on a high number, as bash gives it', 'RUN cat <(cat file)'],
  ['a file to write', 'RUN sh -c "cat file >&4" 4>out; cat out'],
  ['nothing of its own', 'RUN ls /proc/self/fd 5<file'],
])('run passes on %s', async (_what, script) => {
  const options = { cwd: tempDir(), env: nowhere() };
  writeFileSync(join(options.cwd, 'file'), 'text');
  const directly = await must('bash', ['-c', script.replace('RUN', '')], options);
  expect(await run('bash', ['-c', script.replace('RUN', RUN)], options)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(`^${directly}\n?$`),
  });
});

test.each([
  ['nohup', 'nohup RUN "$@"; exit'],
  ['a script under nohup', `env -u _ nohup sh -c 'unset _; "$@"; exit' sh RUN "$@"; exit`],
])('run and its command survive SIGHUP under %s', async (_how, script) => {
  const cwd = tempDir();
  const command = ['sh', '-c', 'echo started; until [ -e go ]; do sleep 0.05; done; echo finished'];
  const shell = start('bash', ['-c', `trap : HUP; ${script.replace('RUN', RUN)}`, 'bash', ...command], {
    cwd,
    env: nowhere(),
  });
  await shell.until('the command', () => shell.stdout);
  process.kill(-shell.pid, 'SIGHUP');
  writeFileSync(join(cwd, 'go'), '');
  expect([await shell.exited, shell.stdout]).toEqual([0, 'started\nfinished\n']);
});

suite('serve', ['namespace'], () => {
  const serve = (options = {}) => startDockerSidecar(nowhere().DOCKER_HOST, ['--follow', 'off'], options);

  test('stops cleanly on SIGHUP', async () => {
    const sidecar = await serve();
    expect(await sidecar.stop('SIGHUP')).toBe(0);
    expect(existsSync(sidecar.socket)).toBe(false);
  });

  test("does not open Node's debugger on SIGUSR1", async () => {
    const nodeArgs = ['--inspect-port=0'];
    const plain = start(process.execPath, [...nodeArgs, '-e', 'console.log(1); setInterval(() => {}, 100)']);
    await plain.until('Node to start', () => plain.stdout);
    const sidecar = await serve({ nodeArgs });
    for (const { child } of [sidecar, plain]) child.kill('SIGUSR1');
    await plain.until('a plain Node to open it', () => plain.stderr.includes('Debugger listening'));
    expect((await sidecar.api.get('/_ping')).status).toBe(502);
    expect(await sidecar.stop()).toBe(0);
    expect(sidecar.stderr).not.toContain('Debugger');
  });

  test('logs that it is out of descriptors, and recovers', async () => {
    const sidecar = await serve();
    await must('prlimit', ['--pid', String(sidecar.pid), '--nofile=64:64']);
    const sockets = Array.from({ length: 100 }, () => connect(sidecar.socket).on('error', () => {}));
    defer(() => sockets.forEach((socket) => socket.destroy()));
    const line = await sidecar.until('the cause', () => sidecar.logs('out of file descriptors')[0]);
    expect(line).toMatchObject({ level: 'error', listener: 'docker', cause: expect.stringContaining('EMFILE') });
    await Promise.all(sockets.map(async (socket) => socket.destroyed || once(socket.destroy(), 'close')));
    await waitFor('an answer', () => sidecar.api.get('/_ping'));
    expect(sidecar.logs('out of file descriptors')).toHaveLength(1);
  });
});
