// What passes through the etcd front as if it were not there. A scope is set, so that every Txn is looked at.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  dial,
  type Etcd,
  type EtcdSidecar,
  grpcFrame,
  rawGrpc,
  startEtcd,
  startEtcdSidecar,
  tempDir,
} from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';

const base64 = (text: string) => Buffer.from(text).toString('base64');

suite('the etcd front', ['etcd', 'etcdctl', 'namespace'], () => {
  let etcd: Etcd;
  let sidecar: EtcdSidecar;
  beforeAll(async () => {
    etcd = await startEtcd({ args: ['--enable-v2'] });
    sidecar = await startEtcdSidecar(etcd.url, ['--etcd-scope', '/config/']);
  });

  test('streams a watch, and cancels it with its caller', async () => {
    const revision = await sidecar.ctl.put('/config/watched', 'first');
    const watch = sidecar.ctl.start(['watch', '/config/watched', `--rev=${revision}`]);
    await watch.until('the past event', () => watch.stdout.includes('first'));
    await sidecar.ctl.put('/config/watched', 'second');
    await watch.until('the live event', () => watch.stdout.includes('second'));
    await watch.stop();
    const metrics = async () => (await api(etcd.url).get('/metrics')).text;
    await expect.poll(metrics, { timeout: 30_000 }).toMatch(/^etcd_debugging_mvcc_watcher_total 0$/m);
  });

  test('carries lease keep-alives both ways on one stream', async () => {
    const keeper = sidecar.ctl.start(['lease', 'keep-alive', await sidecar.ctl.lease(2)]);
    await keeper.until('two renewals', () => keeper.stdout.match(/keepalived/g)?.length > 1);
  });

  test('carries a snapshot whose checksum holds', async () => {
    await sidecar.ctl.run(['put', 'large'], { input: 'x'.repeat(1_000_000) });
    const dir = tempDir();
    await sidecar.ctl.ok('snapshot', 'save', join(dir, 'db'));
    expect(statSync(join(dir, 'db')).size).toBeGreaterThan(1_000_000);
    await sidecar.ctl.ok('snapshot', 'restore', join(dir, 'db'), '--data-dir', join(dir, 'restored'));
  });

  test.each([
    ['a member list with its 64-bit ids', 'etcdserverpb.Cluster/MemberList', ''],
    ['an unknown method', 'etcdserverpb.KV/Unheard', ''],
    ['a Txn that is not scoped', 'etcdserverpb.KV/Txn', '12090a070a056c61726765'],
    ['a Txn that is not protobuf', 'etcdserverpb.KV/Txn', '0aff'],
  ])('gives the same bytes for %s', async (_, method, hex) => {
    const ask = async (url: string) =>
      (await rawGrpc(url, { tls: false })).send(`/${method}`, grpcFrame(Buffer.from(hex, 'hex')));
    const [direct, through] = [await ask(etcd.url), await ask(sidecar.url)];
    expect(through.body.equals(direct.body)).toBe(true);
    expect({ ...through, body: undefined }).toEqual({ ...direct, body: undefined });
  });

  test.each(['KV/Txn', 'Cluster/MemberUpdate'])('leaves a %s of millions of fields to etcd', async (method) => {
    const small = await startEtcdSidecar(etcd.url, ['--etcd-scope', '/config/'], {
      env: { NODE_OPTIONS: '--max-old-space-size=64' },
    });
    const flood = grpcFrame(Buffer.alloc(16e6, Buffer.of(0x12, 0)));
    const { code, details } = await (await rawGrpc(small.url, { tls: false })).send(`/etcdserverpb.${method}`, flood);
    expect([code, details]).toEqual([8, expect.stringContaining('grpc: received message larger than max')]);
  });

  test("gives etcd's own error for a membership change that it rejects", async () => {
    const error = async ({ ctl }) =>
      /^Error: .*/m.exec((await ctl.run(['member', 'remove', 'ffffffffffffffff'])).stderr)[0];
    expect(await error(sidecar)).toBe(await error(etcd));
  });

  test.each(['/health', '/version', '/v2/keys/absent', '/v2/members', '/nowhere'])(
    'answers GET %s alike',
    async (path) => {
      const [direct, through] = [await api(etcd.url).get(path), await api(sidecar.url).get(path)];
      for (const reply of [direct, through]) delete reply.headers.date;
      expect(through).toEqual(direct);
    },
  );

  test('leaves a Txn on the JSON gateway unguarded', async () => {
    const revision = await etcd.ctl.put('/config/json', 'old');
    await etcd.ctl.put('/config/json', 'old');
    const key = base64('/config/json');
    const txn = { compare: [{ key, target: 'MOD', mod_revision: revision }], success: [{ request_put: { key } }] };
    const reply = await api(sidecar.url).post('/v3/kv/txn', txn);
    expect([reply.status, reply.json.succeeded, reply.headers['specgate-outcome']]).toEqual([
      200,
      undefined,
      undefined,
    ]);
  });

  test('streams a watch on the JSON gateway', async () => {
    const body = JSON.stringify({ create_request: { key: base64('streamed') } });
    const wire = await dial(sidecar.url);
    wire.write(`POST /v3/watch HTTP/1.1\r\nHost: etcd\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
    await wire.until('"created":true');
    await etcd.ctl.put('streamed', 'later');
    await wire.until(base64('later'));
  });

  test('carries auth tokens, and their refusal', async () => {
    const { app } = await etcd.enableAuth('/app/');
    expect(await sidecar.ctl.ok(...app, 'put', '/app/key', 'value')).toBe('OK');
    expect((await sidecar.ctl.run([...app, 'put', '/config/key', 'value'])).stderr).toContain('permission denied');
  });
});
