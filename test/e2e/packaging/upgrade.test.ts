// Replacing a sidecar while clients keep coming: by taking its socket over, and under socket activation.
import { chmodSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { keepCalling } from '../../lab/callers.ts';
import { newService, readDraft } from '../../lab/docker-writes.ts';
import { docker } from '../../lab/client-drivers/docker.ts';
import { startTap } from '../../lab/guarded-cluster/tap.ts';
import {
  api,
  freePort,
  program,
  SPECGATE,
  specgate,
  start,
  startSidecar,
  startSwarm,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

/** Stands in for systemd's part in a restart: keeps the socket open, and starts the sidecar again when it has ended. */
const SUPERVISOR = `for life in 1 2; do sh -c 'echo $$ >> "$0"; LISTEN_PID=$$ exec "$@"' "$@" || exit; done`;

suite('an upgrade', ['swarm', 'systemd-socket-activate'], () => {
  let swarm;
  beforeAll(async () => {
    swarm = await startSwarm();
  });

  function place(upstream = swarm.host) {
    const folder = tempDir();
    const socket = join(folder, 'docker.sock');
    const host = `unix://${socket}`;
    return { folder, socket, host, flags: ['--docker-listen', host, '--docker-upstream', upstream, '--follow', 'off'] };
  }
  const moreAnswers = async ({ tally }) => {
    const goal = tally.answered + 20;
    await waitFor('more answers', () => tally.answered > goal);
  };

  test('by a plain restart refuses connections, and a second sidecar is refused the socket', async () => {
    const { host, flags } = place();
    const old = await startSidecar(flags);
    expect(await specgate(['serve', ...flags])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('is in use'),
    });
    const callers = keepCalling(host);
    await old.stop();
    await startSidecar(flags);
    expect((await callers.stop()).failures).toContain('ENOENT');
  });

  describe('with --take-over', () => {
    test('refuses no connection, and the old sidecar finishes its write', async () => {
      const tap = await startTap(docker, swarm.host, {
        member: 0,
        sent() {},
        readFailed() {},
        reset() {},
        locked() {},
      });
      const { folder, host, flags } = place(tap.url);
      const old = await startSidecar([...flags, '--take-over']);
      const callers = keepCalling(host);
      const write = await readDraft(api(host), await newService(swarm.api));
      let letGo;
      tap.hooks.before = (send) => send && new Promise((resolve) => (letGo = resolve));
      const reply = write.send(api(host));
      await waitFor('the write to be in flight', () => letGo);

      const next = await startSidecar([...flags, '--take-over']);
      const stopped = old.stop();
      await old.until('it to be stopping', () => old.logs('stopping')[0]);
      letGo();
      expect([(await reply).status, await stopped]).toEqual([200, 0]);
      await moreAnswers(callers);
      expect((await callers.stop()).failures).toEqual([]);
      await next.stop();
      expect(readdirSync(folder)).toEqual([]);
    });

    test('gets the path back that an old sidecar without the flag removes', async () => {
      const { host, flags } = place();
      const old = await startSidecar(flags);
      await startSidecar([...flags, '--take-over']);
      await old.stop();
      await waitFor('an answer', () => api(host).get('/_ping'));
    });

    test.each(['SIGTERM', 'SIGKILL'] as const)(
      'leaves the old sidecar serving if the new one ends by %s',
      async (signal) => {
        const { folder, host, flags } = place();
        const old = await startSidecar([...flags, '--take-over']);
        await (await startSidecar([...flags, '--take-over'])).stop(signal);
        await waitFor('an answer', () => api(host).get('/_ping'));
        await old.stop();
        await (await startSidecar([...flags, '--take-over'])).stop();
        expect(readdirSync(folder)).toEqual([]);
      },
    );

    test("takes neither a file nor the upstream's own socket", async () => {
      const { socket, flags, folder } = place();
      writeFileSync(socket, 'mine');
      expect((await specgate(['serve', ...flags, '--take-over'])).stderr).toContain('is a file, not a socket');
      expect(readFileSync(socket, 'utf8')).toBe('mine');

      symlinkSync(swarm.dir, join(folder, 'alias'));
      const alias = ['--docker-listen', `unix://${folder}/alias/docker.sock`, '--take-over'];
      expect(await specgate(['serve', ...flags, ...alias])).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('from the upstream itself'),
      });
    });
  });

  describe('under socket activation', () => {
    async function activate(address: string, command: string[]) {
      const supervisor = start(program('systemd-socket-activate'), ['--listen', address, ...command]);
      await supervisor.until('its socket', () => supervisor.stderr.includes('Listening on'));
      return supervisor;
    }
    const serve = (flags: string[]) => [process.execPath, SPECGATE, 'serve', ...flags];

    test.each(['unix', 'tcp'])('refuses no connection on %s', async (transport) => {
      const { folder, socket, flags } = place();
      const address = transport === 'unix' ? socket : `127.0.0.1:${await freePort()}`;
      const host = `${transport}://${address}`;
      const pids = join(folder, 'pids');
      const supervisor = await activate(address, [
        'sh',
        '-c',
        SUPERVISOR,
        'sh',
        pids,
        ...serve([...flags, '--docker-listen', host]),
      ]);
      const stopLatest = () => process.kill(Number(readFileSync(pids, 'utf8').trim().split('\n').at(-1)));
      const callers = keepCalling(host);
      await moreAnswers(callers);
      stopLatest();
      await supervisor.until('the second sidecar', () => supervisor.stderr.split('"ready"').length === 3);
      await moreAnswers(callers);
      expect((await callers.stop()).failures).toEqual([]);
      stopLatest();
      expect(await supervisor.exited).toBe(0);
      expect(existsSync(socket)).toBe(transport === 'unix');
    });

    test("serves nobody through a socket that is more open than the upstream's", async () => {
      const { socket, host, flags } = place();
      const sidecar = await activate(socket, serve(flags));
      chmodSync(socket, 0o666);
      await expect(api(host).get('/_ping')).rejects.toThrow();
      await sidecar.until('the cause', () => sidecar.stderr.includes('socket is too open'));
      chmodSync(socket, 0o600);
      expect((await api(host).get('/_ping')).status).toBe(200);
    });

    test.each([
      ['127.0.0.1', 'another port', 'nothing would answer'],
      ['0.0.0.0', 'the same port', 'is bound to 0.0.0.0'],
    ])('does not start with a socket on %s and a listener on %s', async (bound, which, words) => {
      const port = await freePort();
      const listen = `tcp://127.0.0.1:${which === 'the same port' ? port : await freePort()}`;
      const sidecar = await activate(`${bound}:${port}`, serve([...place().flags, '--docker-listen', listen]));
      await expect(api(`tcp://127.0.0.1:${port}`).get('/_ping')).rejects.toThrow();
      expect(await sidecar.exited).not.toBe(0);
      expect(sidecar.stderr).toContain(words);
    });
  });
});
