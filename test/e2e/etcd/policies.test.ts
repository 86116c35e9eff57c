// Scoped Txns as a program sends them: policies, trailers, binary keys, rights, telemetry and rival writers.
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  type Etcd,
  type EtcdSidecar,
  type GrpcTestClient,
  startCollector,
  startEtcd,
  startEtcdSidecar,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { client } from './client.ts';

const bytes = (text: string) => Buffer.from(text, 'latin1');
const putOp = (key: string, value: string, extra = {}) => ({
  request_put: { key: bytes(key), value: bytes(value), ...extra },
});
const ifAt = (key: string, revision: string, ...success: object[]) => ({
  compare: [{ result: 0, target: 2, key: bytes(key), mod_revision: revision }],
  success,
});

suite('a scoped Txn', ['etcd', 'etcdctl', 'namespace'], () => {
  let etcd: Etcd;
  let sidecar: EtcdSidecar;
  let collector: Awaited<ReturnType<typeof startCollector>>;
  let direct: GrpcTestClient;
  let through: GrpcTestClient;
  beforeAll(async () => {
    [etcd, collector] = await Promise.all([startEtcd(), startCollector()]);
    const env = { ...collector.env, SPECGATE_ETCD_SCOPE: '/config/, /app/\n' };
    sidecar = await startEtcdSidecar(etcd.url, ['--log-level', 'debug'], { env });
    [direct, through] = [client(etcd.url), client(sidecar.url)];
  });
  const put = async (key: string, value: string, extra = {}): Promise<string> =>
    (await direct.ok('Txn', { success: [putOp(key, value, extra)] })).header.revision;
  const get = async (key: string) => (await direct.ok('Range', { key: bytes(key) })).kvs[0];
  const lease = async () => BigInt(`0x${await etcd.ctl.lease()}`).toString();
  async function send(txn: object, metadata = {}) {
    const { message, trailers } = await through.call('Txn', txn, metadata);
    return [Boolean(message.succeeded), trailers['specgate-outcome'], trailers['specgate-paths']];
  }
  const MERGE = { 'specgate-policy': 'merge' };

  test('under strict fails as it does directly', async () => {
    const key = unique('/config/key');
    const txn = ifAt(key, await put(key, 'old'), putOp(key, 'new'));
    await put(key, 'old');
    expect(await send(txn, { 'specgate-policy': 'Strict' })).toEqual([false, 'conflict', undefined]);
    expect(await through.call('Txn', txn, { 'specgate-policy': 'loose' })).toMatchObject({ code: 3 });
    expect(await send(txn)).toEqual([true, 'rebased', undefined]);
  });

  test.each([
    ['another field of a JSON value', '{"a":1,"b":2}', '{"a":2,"b":1}', false],
    ['the value that this put leaves as it read it', 'theirs', '{"a":1,"b":1}', false],
    ['the very value that this put sets', 'agreed', 'agreed', true],
  ])('under merge, after a rival set %s', async (_, theirs, mine, merges) => {
    const key = unique('/config/key');
    const txn = ifAt(key, await put(key, '{"a":1,"b":1}'), putOp(key, mine));
    await put(key, theirs);
    expect(await send(txn)).toEqual([false, 'conflict', 'value']);
    expect(await send(txn, MERGE)).toEqual([merges, merges ? 'merged' : 'conflict', 'value']);
    expect((await get(key)).value).toEqual(bytes(theirs));
  });

  test("under merge keeps a rival's lease only with ignore_lease, and never spans a re-create", async () => {
    const [key, id] = [unique('/config/key'), await lease()];
    const revision = await put(key, 'old');
    await put(key, 'old', { lease: id });
    expect(await send(ifAt(key, revision, putOp(key, 'new')), MERGE)).toEqual([false, 'conflict', 'lease']);
    const keeping = ifAt(key, revision, putOp(key, 'new', { ignore_lease: true }));
    expect(await send(keeping, MERGE)).toEqual([true, 'merged', 'lease']);
    expect(await get(key)).toMatchObject({ value: bytes('new'), lease: id });
    await etcd.ctl.ok('del', key);
    await put(key, 'old');
    expect(await send(keeping, MERGE)).toEqual([false, 'conflict', 'create_revision']);
  });

  test('tells apart values that are not UTF-8, and records neither keys nor values', async () => {
    const key = '/config/hush\xff\x00\n';
    const traced = { traceparent: `00-${'7'.repeat(32)}-${'1'.repeat(16)}-01` };
    const txn = ifAt(key, await put(key, 'hush\xfe'), putOp(key, 'hush-new'), putOp('/hush', 'hush'));
    await put(key, 'hush\xff');
    expect(await send(txn)).toEqual([false, 'conflict', 'value']);
    await put(key, 'hush\xfe');
    await api(sidecar.url).get('/v2/keys/hush?value=hush');
    expect(await send(txn, traced)).toEqual([true, 'rebased', undefined]);

    const server = await waitFor('the trace', () =>
      collector.spans.find(({ traceId, kind }) => traceId === '7'.repeat(32) && kind === 'server'),
    );
    const [write] = collector.children(server);
    expect(write.attributes).toMatchObject({ 'specgate.front': 'etcd', 'specgate.outcome': 'rebased' });
    expect(write.attributes['specgate.object.id']).toMatch(/^\/config\/#[\da-f]{16}$/);
    const steps = collector.children(write).map(({ name }) => name.replace('etcdserverpb.KV/', ''));
    expect(steps).toEqual(['specgate.wait', 'Txn', 'Range', 'Range', 'Range', 'Range', 'Txn']);
    await sidecar.until('its log line', () => sidecar.stderr.includes(write.spanId));
    expect(sidecar.stderr + collector.requests.map(({ body }) => body.toString('latin1')).join()).not.toContain('hush');
  });

  test('may write 16 other keys', async () => {
    const key = unique('/config/key');
    const others = Array.from({ length: 16 }, (_, i) => putOp(`${key}/${i}`, 'new'));
    const txn = ifAt(key, await put(key, 'old'), ...others);
    await put(key, 'old');
    expect(await send(txn)).toEqual([true, 'rebased', undefined]);
    expect(sidecar.stderr).not.toContain('Warning');
  });

  test('that is not scoped gains no trailer', async () => {
    const txn = ifAt('/elsewhere', await put('/elsewhere', 'old'), putOp('/elsewhere', 'new'));
    await put('/elsewhere', 'old');
    const [ours, theirs] = [
      await through.call('Txn', txn, { 'specgate-policy': 'loose' }),
      await direct.call('Txn', txn),
    ];
    expect({ ...ours, message: ours.message.succeeded }).toEqual({ ...theirs, message: theirs.message.succeeded });
  });

  test('loses no increment, with two sidecars, direct writers and same-value puts', async () => {
    const second = await startEtcdSidecar(etcd.url, ['--etcd-scope', '/config/']);
    const [counter, guard, data] = ['/config/counter', '/config/guard', '/data/counter'];
    await Promise.all([counter, guard, data].map((key) => put(key, '0')));
    const count = async (writer: GrpcTestClient) => {
      for (let done = 0; done < 5; ) {
        const { value, mod_revision } = await get(counter);
        await direct.ok('Txn', { success: [putOp(counter, '', { ignore_value: true })] });
        const at = writer === direct ? await get(counter) : { value, mod_revision };
        const txn = ifAt(counter, at.mod_revision, putOp(counter, String(Number(at.value) + 1)));
        if ((await writer.ok('Txn', txn)).succeeded) done++;
      }
      // Here the compared key never changes its value: only its revision says that the data did.
      for (let done = 0; done < 5; ) {
        const [{ mod_revision }, { value }] = [await get(guard), await get(data)];
        const txn = ifAt(guard, mod_revision, putOp(guard, '0'), putOp(data, String(Number(value) + 1)));
        if ((await writer.ok('Txn', txn)).succeeded) done++;
      }
    };
    await Promise.all([through, through, client(second.url), direct].map(count));
    expect([await etcd.ctl.value(counter), await etcd.ctl.value(data)]).toEqual(['20', '20']);
  });

  test("reads history with the caller's rights, and no others", async () => {
    const key = unique('/app/key');
    const revision = await put(key, 'old');
    await put(key, 'old');
    const { root } = await etcd.enableAuth('/app/');
    await etcd.ctl.ok(...root, 'role', 'grant-permission', 'app', '--prefix', 'write', '/dropbox/');
    const { token } = await api(etcd.url).ok('POST', '/v3/auth/authenticate', {
      name: 'app',
      password: 'app-password',
    });

    const forbidden = ifAt(key, revision, putOp('/config/x', 'new'));
    expect(await through.call('Txn', forbidden, { token })).toMatchObject({
      code: 7,
      details: 'etcdserver: permission denied',
    });
    const unreadable = ifAt(key, revision, putOp('/dropbox/x', 'new'));
    expect(await send(unreadable, { token })).toEqual([false, 'unknown-base', undefined]);
    expect(await send(ifAt(key, revision, putOp(key, 'new')), { token })).toEqual([true, 'rebased', undefined]);
    await sidecar.until(
      'the last write in the log',
      () =>
        sidecar.logs('write').at(-2)?.outcome === 'unknown-base' && sidecar.logs('write').at(-1).outcome === 'rebased',
    );
    expect(sidecar.stderr).not.toContain(token);
  });
});
