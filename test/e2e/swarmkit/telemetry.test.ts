// The spans of gRPC calls, as a collector receives them.
import { beforeAll, expect, test } from 'vitest';
import {
  CONTROL,
  grpcFrame,
  rawGrpc,
  type SwarmkitSidecar,
  startCollector,
  startSwarmkitSidecar,
  waitFor,
} from '../../lab/index.ts';
import { GET, labels, startStore, updateRequest } from '../../lab/swarmkit-store.ts';

const CALLER = 'b7ad6b7169203331';
let store: Awaited<ReturnType<typeof startStore>>;
let collector: Awaited<ReturnType<typeof startCollector>>;
let client: Awaited<ReturnType<typeof rawGrpc>>;
let sidecar: SwarmkitSidecar;
let traces = 0;

beforeAll(async () => {
  [store, collector] = await Promise.all([startStore(), startCollector()]);
  sidecar = await startSwarmkitSidecar(store.url, ['--follow', 'off'], { env: collector.env });
  client = await rawGrpc(sidecar.url);
});

async function traced(method: string, body: Buffer, metadata = {}) {
  const traceId = String(++traces).padStart(32, '0');
  await client.send(method, body, { traceparent: `00-${traceId}-${CALLER}-01`, ...metadata });
  return waitFor('the server span', () =>
    collector.spans.find((span) => span.traceId === traceId && span.kind === 'server'),
  );
}

test("a call continues its caller's trace, and passes it on", async () => {
  const name = 'docker.swarmkit.v1.Control/GetService';
  const server = await traced(`/${name}`, GET, { tracestate: 'a=b' });
  const attributes = { 'rpc.system.name': 'grpc', 'rpc.method': name, 'rpc.status_code': 'OK' };
  expect(server).toMatchObject({ name, parentSpanId: CALLER, attributes, status: { code: 'unset' } });
  const [sent] = collector.children(server);
  expect(sent).toMatchObject({
    name,
    kind: 'client',
    attributes: { ...attributes, 'server.address': store.url.slice(7) },
  });
  expect(store.calls.at(-1).headers).toMatchObject({
    traceparent: `00-${sent.traceId}-${sent.spanId}-01`,
    tracestate: 'a=b',
  });
});

test('a rebased write shows its wait, its sends and its side read, and no value', async () => {
  const { version } = store;
  await client.send(`${CONTROL}/GetService`, GET);
  store.move();
  const request = grpcFrame(updateRequest(version, labels({ a: 'planted' })));
  const [write] = collector.children(await traced(`${CONTROL}/UpdateService`, request, { authorization: 'planted' }));
  expect(write.attributes).toMatchObject({ 'specgate.front': 'swarmkit', 'specgate.outcome': 'rebased' });
  const steps = collector.children(write);
  expect(steps.map(({ name, attributes }) => [name.split('/').at(-1), attributes['rpc.status_code']])).toEqual([
    ['specgate.wait', undefined],
    ['UpdateService', 'UNKNOWN'],
    ['GetService', 'OK'],
    ['UpdateService', 'OK'],
  ]);
  const parents = store.calls.slice(-3).map(({ headers }) => String(headers.traceparent).split('-')[2]);
  expect(parents).toEqual(steps.slice(1).map(({ spanId }) => spanId));
  await sidecar.until('its log line', () => sidecar.stderr.includes(write.spanId));
  expect(sidecar.stderr + Buffer.concat(collector.requests.map(({ body }) => body)).toString()).not.toContain(
    'planted',
  );
});

test("an unknown method names no span, and a caller's mistake is an error only on the client's side", async () => {
  store.intercept = (call) => (call.finish(5, 'not found'), true);
  const server = await traced('/made.Up/Method', GET);
  const attributes = {
    'rpc.method': '_OTHER',
    'rpc.method_original': 'made.Up/Method',
    'rpc.status_code': 'NOT_FOUND',
  };
  expect(server).toMatchObject({ name: 'grpc', attributes, status: { code: 'unset' } });
  expect(collector.children(server)).toMatchObject([
    { status: { code: 'error' }, attributes: { 'error.type': 'NOT_FOUND' } },
  ]);
});
