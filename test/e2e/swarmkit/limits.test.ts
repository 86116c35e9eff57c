// Bad input and input past a limit get a status that names the cause, and disturb no other call.
import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import {
  CONTROL,
  dial,
  grpcFrame,
  rawGrpc,
  type SwarmkitSidecar,
  startSwarmkitSidecar,
  waitFor,
} from '../../lab/index.ts';
import { field, GET, labels, startStore, updateRequest } from '../../lab/swarmkit-store.ts';

const UPDATE = `${CONTROL}/UpdateService`;
const [DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, UNIMPLEMENTED, INTERNAL] = [4, 8, 12, 13];
const GZIP = { 'grpc-encoding': 'gzip' };
const VALID = grpcFrame(updateRequest(1, labels({})));
const groups = (depth: number) =>
  Buffer.concat([Buffer.alloc(depth, (15 << 3) | 3), Buffer.alloc(depth, (15 << 3) | 4)]);

let store: Awaited<ReturnType<typeof startStore>>;
let sidecar: SwarmkitSidecar;
let client: Awaited<ReturnType<typeof rawGrpc>>;

beforeAll(async () => {
  store = await startStore();
  const limits = ['--max-body', '1MiB', '--max-buffered', '2MiB', '--max-depth', '20', '--max-queue', '1'];
  sidecar = await startSwarmkitSidecar(store.url, ['--follow', 'off', ...limits]);
  client = await rawGrpc(sidecar.url);
});

test.each<[string, Buffer, number, string, object?]>([
  ['no message', Buffer.alloc(0), INTERNAL, 'truncated'],
  ['half a prefix', VALID.subarray(0, 3), INTERNAL, 'truncated'],
  ['a truncated frame', VALID.subarray(0, -1), INTERNAL, 'truncated'],
  ['two messages', Buffer.concat([VALID, VALID]), INTERNAL, 'more than one message'],
  ['a frame that announces 4 GB', Buffer.from([0, 255, 255, 255, 255]), RESOURCE_EXHAUSTED, '--max-body'],
  ['an oversized frame', grpcFrame(Buffer.alloc(2 ** 20 + 1)), RESOURCE_EXHAUSTED, '--max-body'],
  [
    'a small frame that unpacks to 20 MB',
    grpcFrame(gzipSync(Buffer.alloc(2e7)), 1),
    RESOURCE_EXHAUSTED,
    '--max-body',
    GZIP,
  ],
  ['broken gzip', grpcFrame('not gzip', 1), INTERNAL, 'cannot be decompressed', GZIP],
  ['an unknown compression', grpcFrame('x', 1), UNIMPLEMENTED, 'gzip', { 'grpc-encoding': 'snappy' }],
  ['an unknown flag', grpcFrame('x', 7), INTERNAL, 'compression'],
  ['undecodable protobuf', grpcFrame(Buffer.from([10, 200, 1])), INTERNAL, 'not a valid UpdateServiceRequest'],
  ['deep nesting', grpcFrame(groups(100_000)), RESOURCE_EXHAUSTED, '--max-depth'],
  ['deep nesting in the spec', grpcFrame(updateRequest(1, field(2, groups(21)))), RESOURCE_EXHAUSTED, '--max-depth'],
  ['a flood of fields', grpcFrame(Buffer.alloc(1e6, Buffer.from([10, 0]))), RESOURCE_EXHAUSTED, 'fields'],
  ['an unknown policy', VALID, 3, 'strict, spec, merge', { 'specgate-policy': 'force' }],
])('%s is refused', async (_what, body, code, cause, metadata = {}) => {
  const neighbour = client.open(`${CONTROL}/GetService`);
  const sent = store.updates.length;
  const refusal = await client.send(UPDATE, body, { ...metadata });
  expect([refusal.code, refusal.details]).toEqual([code, expect.stringContaining(cause)]);
  expect(refusal.details).toMatch(/^specgate: .*the write was not sent$/);
  neighbour.stream.end(GET);
  expect([(await neighbour.result).code, store.updates.length]).toEqual([0, sent]);
});

test('nesting up to the limit passes', async () => {
  expect((await client.send(UPDATE, grpcFrame(updateRequest(store.version, field(2, groups(20)))))).code).toBe(0);
});

test.each([
  ['cut short', 'truncated', grpcFrame('reply').subarray(0, -1), INTERNAL],
  ['past 64 MiB', 'larger than', grpcFrame(Buffer.alloc(2 ** 26 + 1)), RESOURCE_EXHAUSTED],
])("a write's reply that is %s is no empty success", async (_what, cause, reply, code) => {
  store.intercept = (call) => {
    call.open();
    call.stream.write(reply);
    call.finish(0);
    return true;
  };
  const answer = await client.send(UPDATE, VALID);
  store.intercept = undefined;
  expect([answer.code, answer.details]).toEqual([code, expect.stringMatching(`${cause}.*may or may not`)]);
});

test('large writes are refused while others fill the memory, and small ones carry on', async () => {
  const large = () => grpcFrame(updateRequest(store.version, field(99, Buffer.alloc(1e6))));
  const holder = client.open(UPDATE);
  await new Promise((resolve) => holder.stream.write(large().subarray(0, -1), resolve));
  const refusal = await client.send(UPDATE, large());
  expect([refusal.code, refusal.details]).toEqual([RESOURCE_EXHAUSTED, expect.stringContaining('--max-buffered')]);
  expect((await client.send(UPDATE, grpcFrame(updateRequest(store.version, labels({}))))).code).toBe(0);
  holder.stream.close(8);
  await waitFor('the memory to be free', async () => (await client.send(UPDATE, large())).code === 0);
});

test('a full queue refuses', async () => {
  let release: (value?: unknown) => void;
  const released = new Promise((resolve) => (release = resolve));
  store.intercept = () => released;
  const writes = [1, 2, 3].map(() => client.send(UPDATE, VALID));
  expect(await Promise.race(writes)).toMatchObject({
    code: RESOURCE_EXHAUSTED,
    details: expect.stringContaining('not sent'),
  });
  release();
  await Promise.all(writes);
});

test('a slow sender is refused, a silent connection is closed, and a quiet stream is left alone', async () => {
  const own = await startSwarmkitSidecar(store.url, ['--follow', 'off', '--read-timeout', '1s']);
  const [raw, silent] = await Promise.all([rawGrpc(own.url), dial(own.url)]);
  const [quiet, slow] = [raw.open(`${CONTROL}/GetService`), raw.open(UPDATE)];
  slow.stream.write(VALID.subarray(0, 8));
  expect(await slow.result).toMatchObject({
    code: DEADLINE_EXCEEDED,
    details: expect.stringContaining('--read-timeout'),
  });
  expect(await silent.all()).toBe('');
  quiet.stream.end(GET);
  expect((await quiet.result).code).toBe(0);
});

test('a connection past the limit is told so, and those within it carry on', async () => {
  const own = await startSwarmkitSidecar(store.url, ['--follow', 'off', '--max-connections', '1']);
  const [first, second] = [await rawGrpc(own.url), await rawGrpc(own.url)];
  const refusal = await second.send(`${CONTROL}/GetService`, GET);
  expect([refusal.code, refusal.details]).toEqual([RESOURCE_EXHAUSTED, expect.stringContaining('--max-connections')]);
  expect((await first.send(`${CONTROL}/GetService`, GET)).code).toBe(0);
  for (const { socket } of [first, second]) socket.destroy();
  await waitFor('room', async () => {
    const next = await rawGrpc(own.url);
    const { code } = await next.send(`${CONTROL}/GetService`, GET);
    await once(next.socket.destroy(), 'close');
    return code === 0;
  });
});

test('a connection that speaks no HTTP/2 is closed', async () => {
  for (const opening of ['GET / HTTP/1.1\r\n\r\n', `PRI * HTTP/2.0\r\n${'\xff'.repeat(64)}`]) {
    const wire = await dial(sidecar.url);
    wire.write(opening);
    await wire.all();
  }
  expect((await client.send(`${CONTROL}/GetService`, GET)).code).toBe(0);
});
