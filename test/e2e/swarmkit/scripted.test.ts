// What this daemon cannot be made to show: volumes, fields from the future, and faults at a chosen moment.
import { gzipSync } from 'node:zlib';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import {
  CONTROL,
  grpcFrame,
  message,
  rawGrpc,
  type ScriptedCall,
  type SwarmkitSidecar,
  startSwarmkitSidecar,
  waitFor,
} from '../../lab/index.ts';
import { field, GET, labels, STALE, startStore, updateRequest } from '../../lab/swarmkit-store.ts';

const [A, B, MERGE] = [labels({ a: '1' }), labels({ a: '1', b: '2' }), { 'specgate-policy': 'merge' }];
let store: Awaited<ReturnType<typeof startStore>>;
let sidecar: SwarmkitSidecar;
let client: Awaited<ReturnType<typeof rawGrpc>>;

beforeAll(async () => {
  store = await startStore();
  sidecar = await startSwarmkitSidecar(store.url, ['--follow', 'off']);
  client = await rawGrpc(sidecar.url);
});
beforeEach(() => {
  store.intercept = undefined;
  store.updates.length = 0;
  store.move(A);
});

async function read(kind = 'Service') {
  await client.send(`${CONTROL}/Get${kind}`, GET);
  return store.version;
}
async function update(request: Buffer, metadata = {}, kind = 'Service') {
  const { code, details, ending } = await client.send(`${CONTROL}/Update${kind}`, grpcFrame(request), metadata);
  return { code, details, outcome: ending['specgate-outcome'], paths: ending['specgate-paths'] };
}

test('a volume is rebased, refused and merged', async () => {
  const version = await read('Volume');
  store.move();
  expect(await update(updateRequest(version, B), {}, 'Volume')).toMatchObject({ code: 0, outcome: 'rebased' });
  const drain = updateRequest(version, A, field(8, 2));
  expect(await update(drain, {}, 'Volume')).toEqual({
    code: 2,
    details: STALE,
    outcome: 'conflict',
    paths: 'annotations.labels.b',
  });
  expect(await update(drain, MERGE, 'Volume')).toMatchObject({ code: 0, outcome: 'merged' });
  expect(store.spec).toEqual(Buffer.concat([B, field(8, 2)]));
});

describe('a field that we do not know', () => {
  const inContainer = (...parts: Buffer[]) => field(2, field(1, ...parts));

  test('counts as a change', async () => {
    store.move(A, inContainer(field(77, 'old')));
    const version = await read();
    store.move(A, inContainer(field(77, 'new')));
    const refused = { code: 2, paths: 'task.runtime.container.field_77' };
    expect(await update(updateRequest(version, B, inContainer(field(77, 'old'))))).toMatchObject(refused);
    expect(await update(updateRequest(version, A, inContainer(field(77, 'mine'))), MERGE)).toMatchObject(refused);
  });

  test('reaches the upstream in a rebase, with every byte of the spec', async () => {
    const version = await read();
    store.move();
    const spec = Buffer.concat([field(99, 7), labels({ z: '1', a: '1' }), field(2, field(9, 0))]);
    expect((await update(Buffer.concat([field(50, 'option'), updateRequest(version, spec)]))).outcome).toBe('rebased');
    expect([store.spec, message(store.updates[1]).text(50)]).toEqual([spec, 'option']);
  });

  test('among the options is sent, although the spec is a duplicate', async () => {
    const version = await read();
    store.move(B);
    expect((await update(updateRequest(version, B), MERGE)).outcome).toBe('merged');
    expect(store.version).toBe(version + 1);
    await update(Buffer.concat([updateRequest(version, B), field(50, 'option')]), MERGE);
    expect([store.version, message(store.updates.at(-1)).text(50)]).toEqual([version + 2, 'option']);
  });

  test('is kept from both sides in a merge', async () => {
    store.move(A, inContainer(field(1, 'image')));
    const version = await read();
    store.move(A, inContainer(field(1, 'image'), field(77, 'theirs')));
    const mine = updateRequest(version, A, inContainer(field(1, 'image'), field(78, 5)));
    expect((await update(mine, MERGE)).outcome).toBe('merged');
    expect(store.spec).toEqual(Buffer.concat([A, inContainer(field(1, 'image'), field(77, 'theirs'), field(78, 5))]));
  });
});

test('a compressed read gives a base, and a compressed write is rebased', async () => {
  store.intercept = (call) => {
    call.open({ 'grpc-encoding': 'gzip' });
    const object = field(1, field(1, 'id'), field(2, field(1, field(1, store.version))), field(3, store.spec));
    call.stream.write(grpcFrame(gzipSync(object), 1));
    call.finish(0);
    return true;
  };
  const version = await read();
  store.move();
  store.intercept = (call) => {
    if (store.updates.length > 1 || call.name !== 'UpdateService') return false;
    call.finish(2, STALE);
    return true;
  };
  const framed = grpcFrame(gzipSync(updateRequest(version, B)), 1);
  expect((await client.send(`${CONTROL}/UpdateService`, framed, { 'grpc-encoding': 'gzip' })).code).toBe(0);
  expect(store.spec).toEqual(B);
});

test("a side read carries the caller's metadata, and one that fails leaves the upstream's refusal", async () => {
  const version = await read();
  store.move();
  store.intercept = (call) => call.name === 'GetService' && (call.finish(7, 'denied'), true);
  const metadata = { authorization: 'Bearer mine', 'key-bin': 'AAEC/w==', 'specgate-policy': 'spec' };
  expect(await update(updateRequest(version, B), metadata)).toMatchObject({
    code: 2,
    details: STALE,
    outcome: 'unknown-base',
  });
  expect(store.calls.at(-1)).toMatchObject({
    name: 'GetService',
    headers: { authorization: 'Bearer mine', 'key-bin': 'AAEC/w==' },
  });
  for (const { headers } of store.calls.slice(-2)) expect(headers).not.toHaveProperty('specgate-policy');
});

test.each<[string, number, (call: ScriptedCall) => void]>([
  ['a lost leader', 2, (call) => call.finish(2, 'node lost leader status')],
  ['an error that quotes a conflict', 2, (call) => call.finish(2, `no such image: ${STALE}`)],
  ["a resource's conflict code", 3, (call) => call.finish(3, STALE)],
  ['a timeout', 4, (call) => call.finish(4, 'context deadline exceeded')],
  ['a refused stream', 14, (call) => call.stream.close(7)],
  ['a dropped connection', 14, (call) => call.stream.session.destroy()],
  ['a gateway error', 14, (call) => call.stream.respond({ ':status': 502 }, { endStream: true })],
])('a write is not sent again after %s', async (_what, code, fault) => {
  const version = await read();
  store.move();
  store.intercept = (call) => (fault(call), true);
  expect((await update(updateRequest(version, B))).code).toBe(code);
  expect(store.updates).toHaveLength(1);
});

describe('while a write holds the turn', () => {
  async function hold() {
    let release: () => void;
    const released = new Promise<void>((resolve) => (release = resolve));
    store.intercept = (call) => call.name === 'UpdateService' && released;
    const holder = client.open(`${CONTROL}/UpdateService`);
    holder.stream.end(grpcFrame(updateRequest(await read(), A)));
    await waitFor('the first write', () => store.updates.length === 1);
    return { holder, release };
  }

  test('reads go on, and a caller that cancels or runs out of time leaves the queue unsent', async () => {
    const { holder, release } = await hold();
    const cancelled = client.open(`${CONTROL}/UpdateService`);
    cancelled.stream.end(grpcFrame(updateRequest(store.version, B)));
    const late = await update(updateRequest(await read(), B), { 'grpc-timeout': '50m' });
    expect(late).toMatchObject({ code: 4, details: expect.stringContaining('the write was not sent') });
    cancelled.stream.close(8);
    await waitFor('both to leave', () => sidecar.logs('write').filter(({ error }) => error === 'hung-up').length === 2);
    release();
    expect((await holder.result).code).toBe(0);
    expect(store.updates).toHaveLength(1);
  });

  test('it keeps the turn although its caller has gone, however the next write spells its path', async () => {
    const { holder, release } = await hold();
    holder.stream.close(8);
    const next = client.send(`${CONTROL}/Update%53ervice`, grpcFrame(updateRequest(store.version, B)), {
      'grpc-timeout': '200m',
    });
    expect((await next).code).toBe(4);
    expect([store.updates.length, store.named('UpdateService').at(-1).stream.closed]).toEqual([1, false]);
    const version = store.version;
    release();
    await waitFor('the write to apply', () => store.version > version);
  });
});

test('a shutdown finishes the write in flight and does not wait for a watch', async () => {
  const own = await startSwarmkitSidecar(store.url, ['--follow', 'off']);
  const raw = await rawGrpc(own.url);
  store.intercept = (call) => call.name === 'Watch' || waitFor('the signal', () => own.logs('stopping').length);
  const watch = raw.send('/docker.swarmkit.v1.Watch/Watch', grpcFrame(''));
  const write = raw.send(`${CONTROL}/UpdateService`, grpcFrame(updateRequest(store.version, B)));
  await waitFor('the write', () => store.updates.length === 1);
  expect(await own.stop()).toBe(0);
  expect([(await write).code, (await watch).code === 0]).toEqual([0, false]);
});
