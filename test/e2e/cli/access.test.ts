// Promise 6 for listeners: who may connect.
import { chmodSync, chownSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  api,
  closeLater,
  createAuthority,
  freePort,
  run,
  specgate,
  startSidecar,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const GROUP = 4242;

/** An upstream socket and a listener's path, in a folder that anyone may search. */
function sockets() {
  const dir = tempDir();
  chmodSync(dir, 0o755);
  mkdirSync(join(dir, 'up'));
  const [listener, upstream] = [join(dir, 'in.sock'), join(dir, 'up/up.sock')];
  return {
    listener,
    upstream,
    flags: ['--docker-listen', `unix://${listener}`, '--docker-upstream', `unix://${upstream}`],
    access: () => `${(statSync(listener).mode & 0o777).toString(8)}:${statSync(listener).gid}`,
    async bind(mode: number, folderMode = 0o755) {
      const server = createServer((_request, response) => response.end('OK'));
      closeLater(server);
      await once(server.listen(upstream), 'listening');
      chownSync(upstream, 0, GROUP);
      chmodSync(upstream, mode);
      chmodSync(join(dir, 'up'), folderMode);
    },
  };
}

suite('a unix listener', ['root'], () => {
  test.each([
    ['660', '755', `660:${GROUP}`],
    ['600', '755', '600:0'],
    ['666', '755', '666:0'],
    ['777', '700', '600:0'],
    ['777', '750', '660:0'],
  ])('before a socket of mode %s in a folder of mode %s gets %s', async (mode, folderMode, expected) => {
    const { bind, flags, access } = sockets();
    await bind(Number.parseInt(mode, 8), Number.parseInt(folderMode, 8));
    await startSidecar(flags);
    expect(access()).toBe(expected);
  });

  test("admits the upstream's group and nobody else", async () => {
    const { bind, flags, listener } = sockets();
    await bind(0o660);
    await startSidecar(flags);
    const connectAs = (gid: number) =>
      run(process.execPath, [
        '-e',
        `process.setgroups([]); process.setgid(${gid}); process.setuid(4242);
        net.connect(process.argv[1], () => process.exit()).on('error', ({ code }) => console.log(code))`,
        listener,
      ]);
    expect(await connectAs(GROUP)).toMatchObject({ code: 0, stdout: '' });
    expect((await connectAs(GROUP + 1)).stdout).toBe('EACCES\n');
  });

  test.each([
    [['--socket-mode', ' 0600\n'], `600:${GROUP}`],
    [['--socket-mode', '660'], `660:${GROUP}`],
    [['--socket-group', String(GROUP)], `660:${GROUP}`],
    [['--socket-group', 'root', '--socket-mode', '600'], '600:0'],
  ])('takes %j', async (args, expected) => {
    const { bind, flags, access } = sockets();
    await bind(0o660);
    await startSidecar([...flags, ...args]);
    expect(access()).toBe(expected);
  });

  test.each([
    [['--socket-mode', '666'], 'more open than'],
    [['--socket-mode', '666', '--insecure-listen'], 'more open than'],
    [['--socket-group', '77'], `its owner and group ${GROUP}`],
    [['--socket-group', 'no-such-group'], "the group's number"],
    [['--socket-mode', 'rw-rw----'], 'such as 660'],
  ])('refuses %j', async (args, hint) => {
    const { bind, flags, listener } = sockets();
    await bind(0o660);
    expect(await specgate(['serve', ...flags, ...args])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(hint),
    });
    expect(existsSync(listener)).toBe(false);
  });

  test("is closed until the upstream's socket is there, and closes when that does", async () => {
    const { bind, flags, access, upstream } = sockets();
    await startSidecar([...flags, '--socket-group', String(GROUP)]);
    expect(access()).toBe('600:0');
    await bind(0o660);
    await waitFor('the listener to open', () => access() === `660:${GROUP}`);
    chmodSync(upstream, 0o600);
    await waitFor('the listener to close', () => access().startsWith('600:'));
  });
});

suite('a TCP listener', ['namespace', 'openssl'], () => {
  const absent = () => `unix://${tempDir()}/absent.sock`;
  const upstreamOf = (front: string) => (front === 'etcd' ? 'http://127.0.0.1:1' : absent());

  test.each([
    ['docker', 'tcp://0.0.0.0'],
    ['swarmkit', 'tcp://[::]'],
    ['nomad', 'http://10.1.2.3'],
    ['etcd', 'http://127.0.0.1.example'],
  ])('of the %s front on %s does not start open', async (front, address) => {
    const flags = [`--${front}-listen`, `${address}:2375`, `--${front}-upstream`, upstreamOf(front)];
    const { code, stderr } = await specgate(['serve', ...flags]);
    expect(code).toBe(2);
    expect(stderr).toContain('--insecure-listen');
    expect(stderr).toContain(`--${front}-listen-cert`);
  });

  test('beyond loopback starts with --insecure-listen or a CA, but not with a certificate alone', async () => {
    const pki = await createAuthority();
    const { cert, key } = await pki.issue('/CN=sidecar');
    const on = async () => ['--docker-listen', `tcp://0.0.0.0:${await freePort()}`, '--docker-upstream', absent()];
    const tls = ['--docker-listen-cert', cert, '--docker-listen-key', key];
    expect((await specgate(['serve', ...(await on()), ...tls])).stderr).toContain('anyone who can reach');
    await startSidecar([...(await on()), ...tls, '--docker-listen-ca', pki.ca]);
    const open = await startSidecar([...(await on()), '--insecure-listen']);
    const url = open.logs('ready')[0].listen.docker.replace('0.0.0.0', '127.0.0.1');
    expect((await api(url).get('/_ping')).status).toBe(502);
  });

  test('says what is missing or ambiguous about its TLS', async () => {
    const pki = await createAuthority();
    const { cert, key } = await pki.issue('/CN=sidecar');
    const empty = join(tempDir(), 'empty.pem');
    writeFileSync(empty, '');
    const cut = join(tempDir(), 'cut.pem');
    writeFileSync(cut, readFileSync(pki.ca).subarray(0, 200));
    const pair = ['--nomad-listen-cert', cert, '--nomad-listen-key', key];
    const cases = [
      ['https', [], 'needs --nomad-listen-cert'],
      ['https', ['--nomad-listen-ca', pki.ca], 'needs --nomad-listen-cert'],
      ['https', pair.slice(0, 2), 'together'],
      ['http', pair, 'type https://'],
      ['https', [...pair, '--nomad-listen-ca', empty], 'holds no CERTIFICATE'],
      ['https', [...pair, '--nomad-listen-ca', cut], 'certificates for --nomad-listen cannot be used'],
      ['https', [...pair, '--nomad-listen-key', cert], 'holds no PRIVATE KEY'],
      ['https', [...pair, '--nomad-listen-key', (await pki.issue('/CN=other')).key], 'mismatch'],
    ] as const;
    for (const [scheme, args, hint] of cases) {
      const flags = ['--nomad-listen', `${scheme}://127.0.0.1:0`, '--nomad-upstream', absent(), ...args];
      const { code, stderr } = await specgate(['serve', ...flags]);
      expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(hint) });
      expect(stderr).not.toContain(readFileSync(key, 'utf8').split('\n')[1]);
    }
  });
});
