// A front that throws costs the request that met the throw, and no other.
import { once } from 'node:events';
import { connect } from 'node:http2';
import { createConnection } from 'node:net';
import { expect, test } from 'vitest';
import { BufferBudget } from '../../../src/relay/buffer-budget.ts';
import { GrpcRelay } from '../../../src/relay/grpc/relay.ts';
import { head, LIMITS, listenFor, recordingObserver, startRelay, upstreamAt } from './fixture.ts';

const BUG = new TypeError('a bug');
const fail = (): never => {
  throw BUG;
};

test.each<[string, any, string]>([
  ['choosing a route', fail, 'was not sent.'],
  ['a buffered handler', () => ({ mode: 'buffer', handle: fail }), 'may not have been applied.'],
  ['a streaming handler', () => ({ mode: 'stream', idleMs: 60_000, handle: fail }), 'may not have been applied.'],
])('a throw in %s is a 502, and the request is not passed on', async (_what, route, words) => {
  const { ask, upstream, errors } = await startRelay(route);
  expect(await (await ask('POST /write')).until(words)).toMatch(/^HTTP\/1.1 502 /);
  expect(errors).toEqual([BUG]);
  expect(upstream.connections).toEqual([]);
});

test.each([
  ['at the head', fail],
  ['at a chunk', () => fail],
])("a watcher that throws %s leaves the caller the upstream's reply", async (_when, watch) => {
  const { ask, upstream, errors } = await startRelay(() => ({ mode: 'watch', watch, keptBytes: () => 0 }));
  const caller = await ask('GET /read');
  const server = await upstream.receiving('GET /read');
  const reply = head('HTTP/1.1 200 OK', 'Content-Length: 4');
  server.write(`${reply}do`);
  await caller.until('\r\ndo');
  server.write('ne');
  expect(await caller.until('done')).toBe(`${reply}done`);
  expect(errors).toEqual([BUG]);
});

test.each<[string, any, string]>([
  ['choosing a route', fail, 'was not sent'],
  ['a handler', () => ({ mode: 'buffer', known: true, handle: fail }), 'may not have been applied'],
])('a throw in %s of a gRPC call is INTERNAL, and the connection carries on', async (_what, route, words) => {
  const { observer, errors } = recordingObserver();
  const upstream = upstreamAt('unix:///unused');
  const url = await listenFor(
    new GrpcRelay({ route, upstream, observer, limits: LIMITS, budget: new BufferBudget(1024) }),
  );
  const session = connect('http://lab', { createConnection: () => createConnection(url.replace('unix://', '')) });
  for (let i = 0; i < 2; i++) {
    const call = session.request({ ':method': 'POST', ':path': '/lab/Call' }).end(Buffer.alloc(5));
    const [headers] = await once(call, 'response');
    expect(headers).toMatchObject({ 'grpc-status': '13', 'grpc-message': expect.stringContaining(words) });
  }
  session.destroy();
  expect(errors).toEqual([BUG, BUG]);
});
