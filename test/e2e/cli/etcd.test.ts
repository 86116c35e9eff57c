// How etcdctl finds its member, through `run` and `doctor`.
import { expect, test } from 'vitest';
import { createAuthority, program, startEtcd } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { command, SAVED_ONE } from '../../lab/commands.ts';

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
