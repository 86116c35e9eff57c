// One wire behaviour per test, for calls that pass through and for guarded writes alike.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { constants } from 'node:http2';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  CONTROL,
  grpcFrame,
  rawGrpc,
  type ScriptedCall,
  type SwarmkitSidecar,
  scriptedControl,
  startSwarmkitSidecar,
  waitFor,
} from '../../../lab/index.ts';
import { field, labels, updateRequest } from '../../../lab/swarmkit-store.ts';

const UNKNOWN = '/never.heard.Of/It';
const UPDATE = `${CONTROL}/UpdateService`;
const REQUEST = updateRequest(1, labels({ a: '1' }));

let script: (call: ScriptedCall) => unknown;
let upstream: Awaited<ReturnType<typeof scriptedControl>>;
let sidecar: SwarmkitSidecar;
let client: Awaited<ReturnType<typeof rawGrpc>>;

beforeAll(async () => {
  upstream = await scriptedControl((call) => script(call));
  sidecar = await startSwarmkitSidecar(upstream.url, ['--follow', 'off']);
  client = await rawGrpc(sidecar.url);
});

const values = (flat: string[], name: string) => flat.filter((_value, i) => i % 2 === 1 && flat[i - 1] === name);
const nextCall = () => new Promise<ScriptedCall>((resolve) => (script = resolve));
const backedUp = ({ stream }: ScriptedCall) =>
  waitFor('the request to back up', () => stream.pause().state.localWindowSize === 0);
const echo = async (call: ScriptedCall) => call.reply((await call.body()).subarray(5));

describe.each([
  ['an unknown method', UNKNOWN],
  ['a guarded write', UPDATE],
])('%s', (_what, method) => {
  test('keeps its bytes and its metadata, repeated and binary values included', async () => {
    script = echo;
    const metadata = { twice: ['a', 'b'], 'key-bin': 'AAEC/w', big: 'x'.repeat(20_000), 'user-agent': 'lab' };
    const { body, code } = await client.send(method, grpcFrame(REQUEST), metadata);
    expect([code, body]).toEqual([0, grpcFrame(REQUEST)]);
    const { rawHeaders } = upstream.calls.at(-1);
    for (const [name, value] of Object.entries({ ...metadata, ':path': method }))
      expect(values(rawHeaders, name)).toEqual([value].flat());
  });

  test('gets the headers and trailers of its reply, and no date', async () => {
    script = (call) => {
      call.open({ early: ['1', '2'] });
      call.finish(9, 'für 100% sicher\n', { late: ['3', '4'], 'grpc-status-details-bin': 'CAk' });
    };
    const { headers, trailers, code, details } = await client.send(method, grpcFrame(REQUEST));
    expect([code, details]).toEqual([9, 'für 100% sicher\n']);
    expect([values(headers, 'early'), values(headers, 'date')]).toEqual([['1', '2'], []]);
    expect([values(trailers, 'late'), values(trailers, 'grpc-status-details-bin')]).toEqual([['3', '4'], ['CAk']]);
  });

  test('gets a trailers-only reply as one', async () => {
    script = (call) => call.finish(5, 'not here', { extra: 'yes' });
    const { headers, trailers, code, details } = await client.send(method, grpcFrame(REQUEST));
    expect([code, details, values(headers, 'extra'), trailers]).toEqual([5, 'not here', ['yes'], []]);
  });

  test('carries its deadline', async () => {
    script = echo;
    await client.send(method, grpcFrame(REQUEST), { 'grpc-timeout': '80000m' });
    const [, left] = /^(\d+)m$/.exec(upstream.calls.at(-1).headers['grpc-timeout'] as string);
    expect(Number(left)).toBeGreaterThan(20_000);
    expect(Number(left)).toBeLessThanOrEqual(80_000);
  });

  test('stays compressed', async () => {
    let received: Buffer;
    script = async (call) => {
      received = await call.body();
      call.finish(0);
    };
    const framed = grpcFrame(gzipSync(REQUEST), 1);
    await client.send(method, framed, { 'grpc-encoding': 'gzip' });
    expect([received, upstream.calls.at(-1).headers['grpc-encoding']]).toEqual([framed, 'gzip']);
  });

  test.each([true, false])('may be past 4 MiB both ways, as the first call of a connection (TLS: %s)', async (tls) => {
    script = echo;
    const framed = grpcFrame(Buffer.concat([REQUEST, field(99, randomBytes(5e6))]));
    const { body, code } = await (await rawGrpc(sidecar.url, { tls })).send(method, framed);
    expect([code, body.equals(framed)]).toEqual([0, true]);
  });

  test('that is answered before it has been read leaves no stream open upstream', async () => {
    const arrived = nextCall();
    const { stream, result } = client.open(method);
    stream.end(grpcFrame(Buffer.concat([REQUEST, field(99, Buffer.alloc(4e6))])));
    const call = await arrived;
    await backedUp(call);
    call.finish(8);
    expect((await result).code).toBe(8);
    await waitFor('the reset', () => call.stream.closed);
  });

  test('gets UNAVAILABLE if the connection is lost after the headers', async () => {
    script = async (call) => {
      await call.body();
      call.open();
      call.stream.write(grpcFrame('first'), () => call.stream.session.destroy());
    };
    const { code, details } = await client.send(method, grpcFrame(REQUEST));
    expect([code, details]).toEqual([14, expect.stringContaining('may or may not have been applied')]);
  });
});

describe('a stream', () => {
  test('flows both ways a message at a time, and outlives a half-close', async () => {
    const arrived = nextCall();
    const { stream, body, result } = client.open(UNKNOWN);
    const call = await arrived;
    call.open();
    await once(stream, 'response');
    call.stream.on('data', (chunk) => call.stream.write(chunk));
    for (const count of [1, 2, 3]) {
      stream.write(grpcFrame('ping'));
      await waitFor('the echo', () => body().length === 9 * count);
    }
    stream.end();
    await once(call.stream, 'end');
    call.stream.write(grpcFrame('last'));
    call.finish(0);
    expect(await result).toMatchObject({ code: 0, body: { length: 36 } });
  });

  test.each([true, false])('that its caller cancels is reset upstream (half-closed: %s)', async (halfClosed) => {
    const arrived = nextCall();
    const { stream } = client.open(UNKNOWN);
    if (halfClosed) stream.end(grpcFrame('x'));
    const call = await arrived;
    if (halfClosed) await call.body();
    stream.destroy(new Error('cancelled'));
    await waitFor('the reset', () => call.stream.closed);
    expect(call.stream.rstCode).not.toBe(0);
  });

  test("ends upstream when its caller's connection is dropped", async () => {
    const arrived = nextCall();
    const own = await rawGrpc(sidecar.url);
    own.open(UNKNOWN).stream.end(grpcFrame('x'));
    const call = await arrived;
    own.socket.destroy();
    await waitFor('the reset', () => call.stream.closed);
    expect(call.stream.rstCode).not.toBe(0);
  });

  test('that the upstream refuses is refused with the same code', async () => {
    script = (call) => call.stream.close(constants.NGHTTP2_REFUSED_STREAM);
    expect((await client.send(UNKNOWN, grpcFrame('x'))).reset).toBe(constants.NGHTTP2_REFUSED_STREAM);
  });

  test('that is answered while its caller still sends gets the whole answer', async () => {
    script = (call) => call.reply(Buffer.alloc(1e6));
    const { stream, result } = client.open(UNKNOWN);
    stream.write(grpcFrame(Buffer.alloc(2e6)));
    expect(await result).toMatchObject({ code: 0, body: { length: 1e6 + 5 } });
  });

  test('that its caller resets with no error, while both sides are held back, is reset upstream', async () => {
    const arrived = nextCall();
    const { stream } = (await rawGrpc(sidecar.url)).open(UNKNOWN);
    stream.pause().write(grpcFrame(Buffer.alloc(4e6)));
    const call = await arrived;
    call.open();
    call.stream.write(grpcFrame(Buffer.alloc(4e6)));
    await Promise.all([backedUp(call), waitFor('the reply to back up', () => stream.state.localWindowSize === 0)]);
    stream.destroy();
    await waitFor('the reset', () => call.stream.closed);
  });

  test('with a reader that has stopped holds the upstream back, and no other stream', async () => {
    const arrived = nextCall();
    const slow = client.open(UNKNOWN);
    slow.stream.pause().end(grpcFrame('x'));
    const call = await arrived;
    call.reply(Buffer.alloc(8e6));
    script = echo;
    for (let i = 0; i < 50; i++) expect((await client.send(UNKNOWN, grpcFrame('x'))).code).toBe(0);
    expect(call.stream.writableLength).toBeGreaterThan(0);
    slow.stream.resume();
    expect(await slow.result).toMatchObject({ code: 0, body: { length: 8e6 + 5 } });
  });

  test('goes on after the upstream says goodbye, and the next call gets a new connection', async () => {
    const arrived = nextCall();
    const { stream, result } = client.open(UNKNOWN);
    stream.end(grpcFrame('x'));
    const call = await arrived;
    const { session } = call.stream;
    session.goaway();
    await new Promise((resolve) => session.ping(resolve));
    script = echo;
    expect((await client.send(UNKNOWN, grpcFrame('x'))).code).toBe(0);
    call.reply('late');
    expect(await result).toMatchObject({ code: 0, body: grpcFrame('late') });
  });
});
