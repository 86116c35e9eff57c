// An etcd front whose member is down, or short of streams.
import { expect, test } from 'vitest';
import { api, etcdctl, freePort, startEtcd, startEtcdSidecar, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { client } from './client.ts';

suite('the etcd front', ['etcd', 'etcdctl', 'namespace'], () => {
  test('starts without its upstream, says so, and is ready once that is back', async () => {
    const etcd = await startEtcd();
    const [member] = etcd.members;
    await member.kill();
    const admin = api(`http://127.0.0.1:${await freePort()}`);
    const sidecar = await startEtcdSidecar(etcd.url, ['--admin-listen', admin.url]);
    expect(await admin.get('/readyz')).toMatchObject({ status: 503, text: expect.stringContaining(etcd.url) });
    const health = await api(sidecar.url).get('/health');
    expect(health).toMatchObject({ status: 502, json: { code: 14, error: expect.stringContaining('ECONNREFUSED') } });

    // etcd's client holds a write until it has a connection. An error would have ended it.
    const put = sidecar.ctl.ok('put', 'key', 'value');
    await waitFor('a refusal', () => sidecar.logs('refusing gRPC connections')[0]);
    await member.restart();
    expect(await put).toBe('OK');
    await waitFor('readiness', async () => (await admin.get('/readyz')).status === 200);
  });

  test('is passed over by a client with several endpoints while its member is down', async () => {
    const [down, up] = await Promise.all([startEtcd(), startEtcd()]);
    const sidecar = await startEtcdSidecar(down.url);
    const connected = client(sidecar.url);
    await connected.ok('MemberList');
    await down.members[0].kill();
    await waitFor(
      'the connection to be given up',
      () => connected.client.getChannel().getConnectivityState(false) !== 2,
    );
    const ctl = etcdctl(`${sidecar.url},${up.url}`);
    for (let i = 0; i < 6; i++) expect(await ctl.ok('put', 'key', 'value')).toBe('OK');
    expect(sidecar.logs('refusing gRPC connections')).toMatchObject([{ error: expect.stringContaining(down.url) }]);
  });

  test("gives each client the streams that etcd allows on a client's connection", async () => {
    const etcd = await startEtcd({ args: ['--max-concurrent-streams=2'] });
    const sidecar = await startEtcdSidecar(etcd.url);
    const revision = await sidecar.ctl.put('key', 'first');
    const watches = Array.from({ length: 5 }, () => sidecar.ctl.start(['watch', 'key', `--rev=${revision}`]));
    for (const watch of watches) await watch.until('the past event', () => watch.stdout.includes('first'));
    await sidecar.ctl.put('key', 'second');
    for (const watch of watches) await watch.until('the live event', () => watch.stdout.includes('second'));
  });
});
