// How etcdctl finds its member, through `run` and `doctor`.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { createAuthority, type Etcd, program, run, startEtcd, tempDir } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { command, SAVED_ONE } from '../../lab/commands.ts';
import { notLoopback, startProxy } from './proxies.ts';

suite('an etcd member', ['etcd', 'etcdctl', 'openssl', 'namespace'], () => {
  test('refuses a stale compare directly, and takes it under `run`', async () => {
    const { ca, issue } = await createAuthority();
    const own = await issue('/O=lab');
    const { url, ctl } = await startEtcd({ tls: { ca, server: own, client: own } });
    const compare = `mod("/config/key") = "${await ctl.put('/config/key', 'old')}"`;
    await ctl.put('/config/key', 'old');
    expect(await ctl.txn([compare], ['put /config/key new'])).toBe('FAILURE');

    const env = { ETCDCTL_ENDPOINTS: url, ETCDCTL_CACERT: ca, ETCDCTL_CERT: own.cert, ETCDCTL_KEY: own.key };
    const args = ['run', '--etcd-scope', '/config/', program('etcdctl'), '--command-timeout=30s', 'txn'];
    expect(await command(args, env, `${compare}\n\nput /config/key new\n\n\n`)).toMatchObject({ stderr: SAVED_ONE });
    expect(await ctl.value('/config/key')).toBe('new');

    // A script that names a cluster of its own still needs the user's certificates.
    const named = [
      'run',
      'env',
      `ETCDCTL_ENDPOINTS=${url}`,
      program('etcdctl'),
      'get',
      '--print-value-only',
      '/config/key',
    ];
    const elsewhere = { ...env, ETCDCTL_ENDPOINTS: 'https://127.0.0.1:1' };
    expect(await command(named, elsewhere)).toMatchObject({ code: 0, stdout: 'new\n' });
  });

  test('is examined by `doctor`, with the members that it cannot reach', async () => {
    const etcd = await startEtcd({ members: 3 });
    await etcd.makeLeader(etcd.members[0]);
    const doctor = () => command(['doctor', '--etcd-upstream', etcd.url]);
    expect((await doctor()).stdout).toMatch(/ok +etcd 3\.\d+\.\d+\n +ok +a leader, and all 3 members answer/);
    await etcd.members[2].kill();
    expect(await doctor()).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`cannot wait for m3=${etcd.members[2].id}`),
    });
    await etcd.members[0].kill();
    expect(await doctor()).toMatchObject({ code: 1, stdout: expect.stringContaining('correct --etcd-upstream') });
  });
});

suite('three etcd members with TLS', ['etcd', 'etcdctl', 'openssl', 'namespace'], () => {
  let etcd: Etcd;
  let urls: string;
  let ca: string;
  let own: { cert: string; key: string };
  let certificates: string[];
  beforeAll(async () => {
    const authority = await createAuthority();
    ca = authority.ca;
    own = await authority.issue('/O=lab', 'IP:127.0.0.1,IP:0.0.0.0,DNS:behind.test');
    certificates = ['--cacert', ca, `--cert=${own.cert}`, '--key', own.key];
    etcd = await startEtcd({ members: 3, strict: false, tls: { ca, server: own, client: own } });
    urls = etcd.members.map(({ url }) => url).join();
  });
  const PATIENT = { ETCDCTL_COMMAND_TIMEOUT: '30s', ETCDCTL_DIAL_TIMEOUT: '30s' };

  /** A Txn that only a side read can save. */
  async function expectSaved(args: string[], env: NodeJS.ProcessEnv = {}, cli = program('etcdctl')) {
    const input = `mod("/key") = "${await etcd.ctl.put('/key', 'old')}"\n\nput /key new\n\n\n`;
    await etcd.ctl.put('/key', 'old');
    const result = await command(['run', '--etcd-scope=/', '--', cli, 'txn', ...args], { ...PATIENT, ...env }, input);
    expect(result).toMatchObject({ code: 0, stderr: SAVED_ONE });
  }

  test("are found by etcdctl's flags, though the first endpoint is down", async () => {
    await expectSaved([
      '--endpoints',
      '127.0.0.1:1',
      `--endpoints=${urls.replaceAll('https://', '')}`,
      ...certificates,
    ]);
  });

  test('show their own addresses and ids in `endpoint status`', async () => {
    const env = {
      ...PATIENT,
      ETCDCTL_ENDPOINTS: urls,
      ETCDCTL_CACERT: ca,
      ETCDCTL_CERT: own.cert,
      ETCDCTL_KEY: own.key,
    };
    const given = [
      `--etcd-upstream=${etcd.url}`,
      ...certificates.map((word) => word.replace(/^--(ca|cert|key)(cert)?/, '--etcd-upstream-$1')),
    ];
    const status = ['etcdctl', '--write-out', 'simple', 'endpoint', 'status'];
    for (const call of [status, ['sh', '-c', status.join(' ')]]) {
      const [all, one] = await Promise.all([command(['run', ...call], env), command(['run', ...given, ...call], env)]);
      expect(all.stdout.match(/^\S+ \w+/gm)).toEqual(etcd.members.map(({ url, id }) => `${url}, ${id}`));
      expect(one.stdout.match(/^\S+ \w+/gm)).toEqual([expect.stringContaining(etcd.members[0].id)]);
    }
  });

  test('are not verified if etcdctl would not verify them', async () => {
    const env = { ETCDCTL_ENDPOINTS: urls, ETCDCTL_CERT: own.cert, ETCDCTL_KEY: own.key };
    const get = [program('etcdctl'), '--command-timeout=500ms', 'get', '/key'];
    expect((await run('env', get, { env })).code).toBe(1);
    expect((await command(['run', '--', ...get], env)).code).toBe(1);
    await expectSaved([], { ...env, ETCDCTL_INSECURE_SKIP_TLS_VERIFY: 'true' });
  });

  const script = (...args: string[]) => ['sh', '-c', 'etcdctl "$@" put /key script', 'sh', ...args];

  test("are reached with a warning by a script's call that has other endpoints or certificates", async () => {
    const named = await command(
      ['run', '--etcd-upstream=http://127.0.0.1:1', ...script('--endpoints', urls, ...certificates)],
      PATIENT,
    );
    expect(named).toMatchObject({ stdout: 'OK\n', stderr: expect.stringContaining('not guarded: it goes to https:') });
    const certified = await command(['run', ...script(...certificates)], { ...PATIENT, ETCDCTL_ENDPOINTS: urls });
    expect(certified).toMatchObject({ stdout: 'OK\n', stderr: expect.stringContaining('not guarded: it has TLS') });
  });

  test("are guarded for a script's call that names one of them", async () => {
    const env = {
      ...PATIENT,
      ETCDCTL_ENDPOINTS: urls,
      ETCDCTL_CACERT: ca,
      ETCDCTL_CERT: own.cert,
      ETCDCTL_KEY: own.key,
    };
    const input = `mod("/key") = "${await etcd.ctl.put('/key', 'old')}"\n\nput /key new\n\n\n`;
    await etcd.ctl.put('/key', 'old');
    const line = `ETCDCTL_ENDPOINTS=${etcd.members[1].url} etcdctl txn`;
    const result = await command(['run', '--etcd-scope=/', 'sh', '-c', line], env, input);
    expect(result).toMatchObject({ code: 0, stderr: SAVED_ONE });
  });

  test('are not swapped for the upstream that a flag of `run` names', async () => {
    const put = [program('etcdctl'), '--endpoints', urls, ...certificates, 'put', '/key', 'own'];
    expect(await command(['run', '--etcd-upstream=http://127.0.0.1:1', '--', ...put], PATIENT)).toMatchObject({
      stdout: 'OK\n',
      stderr: expect.stringContaining('a call of etcdctl is not guarded: it goes to https:'),
    });
  });

  test('cannot be guarded through DNS discovery, and `run` says so before the command starts', async () => {
    const result = await command(['run', '--etcd-scope=/', 'echo', 'started'], { ETCDCTL_DISCOVERY_SRV: 'lab.test' });
    expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('find its members in DNS') });
  });

  test('are reached through HTTPS_PROXY only for an etcdctl that would use it', async () => {
    const proxy = await startProxy('user:p@ss');
    const env = { ...PATIENT, HTTPS_PROXY: proxy.url };
    const args = ['--endpoints', notLoopback(etcd.url), ...certificates];
    expect((await run(program('etcdctl'), [...args, 'get', '/key'], { env })).code).toBe(0);
    await expectSaved(args, env);
    expect(proxy.take()).toEqual([]);

    // The lab has no etcdctl 3.5, so this one only claims to be.
    const newer = join(tempDir(), 'etcdctl');
    const claim = '[ "$1" != version ] || exec echo "etcdctl version: 3.5.21"';
    writeFileSync(newer, `#!/bin/sh\n${claim}\nexec '${program('etcdctl')}' "$@"`, { mode: 0o755 });
    const address = `behind.test:${new URL(etcd.url).port}`;
    await expectSaved(['--endpoints', address, ...certificates], env, newer);
    expect(new Set(proxy.take())).toEqual(new Set([`CONNECT ${address}`]));
  });

  test('have their leader replaced by one script that lists them all', async () => {
    const leader = await etcd.leader();
    const env = {
      ...PATIENT,
      ETCDCTL_ENDPOINTS: urls,
      ETCDCTL_CACERT: ca,
      ETCDCTL_CERT: own.cert,
      ETCDCTL_KEY: own.key,
    };
    const script = `etcdctl member remove ${leader.id} && kill -KILL ${leader.process.pid}
      etcdctl member add ${leader.name} --peer-urls ${leader.peerUrl}`;
    const { code, stdout, stderr } = await command(
      ['run', '--log-level=info', '--log-format=json', 'sh', '-c', script],
      env,
    );
    expect(code, stderr).toBe(0);
    const writes = stderr.split('\n').filter((line) => line.includes('"msg":"write"'));
    expect(writes.map((line) => JSON.parse(line))).toMatchObject([
      { change: 'remove', status: 'applied', leader: expect.any(String) },
      { change: 'add', status: 'applied' },
    ]);
    await leader.join(stdout.slice(stdout.indexOf('\n') + 1));
  });
});
