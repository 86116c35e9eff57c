// Routes in `stream` mode: the front decides on a request's head, and bodies flow through without being held.
import { once } from 'node:events';
import { setImmediate as nextLoop } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Guard } from '../../../src/guard/guard.ts';
import { NoReply } from '../../../src/relay/http/message.ts';
import type { StreamExchange, StreamRoute } from '../../../src/relay/http/route.ts';
import { waitFor } from '../../lab/basics.ts';
import type { Wire } from '../../lab/wire.ts';
import { head, startRelay } from './fixture.ts';

const EXPECT = 'Expect: 100-continue';
const CONTINUE = head('HTTP/1.1 100 Continue');
const CREATED = head('HTTP/1.1 201 Created', 'Content-Length: 0');
const LOCKED = { status: 409, headers: [], body: Buffer.from('locked') };
const MIB = Buffer.alloc(2 ** 20);
const GUARD_LIMITS = { maxWaitMs: 60_000, maxQueue: 10, writeTimeoutMs: 60_000, maxAttempts: 1 };

/** `failures` gets what `handle` rejects with. */
async function streaming(handle: StreamRoute['handle'] = ({ send }) => send(), idleMs = 60_000) {
  const failures: unknown[] = [];
  const noting = (exchange: StreamExchange) =>
    handle(exchange).catch((error) => {
      failures.push(error);
      throw error;
    });
  return { ...(await startRelay(() => ({ mode: 'stream', idleMs, handle: noting }))), failures };
}

function gate() {
  let open: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

/** Writes until nothing more is taken for a while, or up to 64 MiB. Resolves to the MiB written. */
async function writeUntilBlocked({ socket }: Wire) {
  for (let written = 1; written < 64; written++) {
    socket.write(MIB);
    const drained = once(socket, 'drain', { signal: AbortSignal.timeout(200) });
    if (!(await drained.catch(() => undefined))) return written;
  }
  return 64;
}

describe('the front', () => {
  test('can answer by itself, with no go-ahead given and nothing sent', async () => {
    const { ask, upstream } = await streaming(async () => LOCKED);
    const caller = await ask('PUT /state', 'Content-Length: 5', EXPECT);
    expect(await caller.until('locked')).toMatch(/^HTTP\/1.1 409 /);
    expect(upstream.connections).toEqual([]);
  });

  test("can change the target and both heads, but not a body's length", async () => {
    const { ask, upstream } = await streaming(async ({ request, send }) => {
      const headers = ['Host', 'lab', 'X-Newest', 'true', 'Content-Length', '1'];
      const reply = await send({ target: request.target.replace('/run', ''), headers });
      return { ...reply, headers: ['X-Seen', String(reply.status), 'Content-Length', '1'] };
    });
    const caller = await ask('PUT /run/state', 'Content-Length: 5', 'X-Dropped: 1');
    caller.write('hello');
    const server = await upstream.receiving('hello');
    const sent = ['PUT /state HTTP/1.1', 'Host: lab', 'X-Newest: true', 'Content-Length: 5', 'Connection: keep-alive'];
    expect(server.received).toBe(`${head(...sent)}hello`);
    server.write(`${head('HTTP/1.1 200 OK', 'Content-Length: 4')}done`);
    expect(await caller.until('done')).toBe(`${head('HTTP/1.1 200 OK', 'X-Seen: 200', 'Content-Length: 4')}done`);
  });

  test("can answer by itself after the upstream's head, whose body is dropped", async () => {
    const { ask, upstream } = await streaming(({ send }) => send().then(() => LOCKED));
    const caller = await ask('GET /state');
    const server = await upstream.receiving('GET /state');
    server.write(`${head('HTTP/1.1 200 OK', 'Content-Length: 100')}part`);
    expect(await caller.until('locked')).not.toContain('part');
    await server.all();
  });

  test('cannot send a request twice', async () => {
    const { ask, upstream, errors } = await streaming(({ send }) => send().then(() => send()));
    const caller = await ask('DELETE /state');
    (await upstream.receiving('DELETE')).write(CREATED);
    expect(await caller.until('applied.')).toMatch(/^HTTP\/1.1 502 /);
    expect(errors).toHaveLength(1);
    expect(upstream.connections.flatMap(({ received }) => received.match(/DELETE/g))).toHaveLength(1);
  });

  test("can take a turn: the next write gets no go-ahead until the head of this one's reply", async () => {
    const timerThatNeverFires = () => () => {};
    const guard = new Guard(GUARD_LIMITS, timerThatNeverFires);
    const { ask, upstream } = await streaming(async ({ hangUp, send }) => {
      const { reply } = await guard.write({
        object: { cluster: 'swift', kind: 'object', id: 'state' },
        policy: 'strict',
        observer: new Proxy({} as any, { get: () => () => {} }),
        hangUp,
        send: async () => ({ status: 'applied', reply: await send() }),
      });
      return reply;
    });
    const first = await ask('PUT /first', 'Content-Length: 3', EXPECT);
    const server = await upstream.receiving('PUT /first');
    const second = await ask('PUT /second', 'Content-Length: 3', EXPECT);
    await waitFor('the second to queue', () => guard.queueDepth === 1);
    server.write(CONTINUE);
    await first.until(CONTINUE);
    first.write('one');
    await server.until('one');
    expect(second.received).toBe('');
    expect(upstream.connections).toHaveLength(1);

    server.write(head('HTTP/1.1 200 OK', 'Content-Length: 4'));
    (await upstream.receiving('PUT /second')).write(CONTINUE);
    await second.until(CONTINUE);
    server.write('done');
    await first.until('done');
  });
});

describe('a request', () => {
  test('gets its go-ahead from the relay if the front drops Expect', async () => {
    const { ask, upstream } = await streaming(({ send }) => send({ headers: ['Host', 'lab'] }));
    const caller = await ask('PUT /state', 'Content-Length: 5', EXPECT);
    await caller.until(CONTINUE);
    caller.write('hello');
    expect((await upstream.receiving('hello')).received).not.toContain('Expect');
  });

  test('keeps its chunks and trailers, and both connections carry the next one', async () => {
    const { ask, upstream } = await streaming();
    const caller = await ask('PUT /state', 'Transfer-Encoding: chunked');
    const body = '5\r\nhello\r\n0\r\nX-Sum: 1\r\n\r\n';
    caller.write(body);
    const server = await upstream.receiving(body);
    server.write(CREATED);
    await caller.until(CREATED);
    caller.write(head('GET /next HTTP/1.1', 'Host: lab'));
    await server.until('GET /next');
  });

  test('gets a refusal that comes in the middle of its body', async () => {
    const { ask, upstream } = await streaming();
    const caller = await ask('PUT /state', 'Content-Length: 100');
    caller.write('part');
    const server = await upstream.receiving('part');
    server.write(`${head('HTTP/1.1 413 Too Large', 'Content-Length: 2')}no`);
    expect(await caller.until('\r\nno')).toMatch(/^HTTP\/1.1 413 /);
    await server.all();
  });

  test('keeps the reply to HEAD when stray bytes follow it', async () => {
    const { ask, upstream } = await streaming();
    const caller = await ask('HEAD /none');
    const missing = head('HTTP/1.1 404 Not Found', 'Content-Length: 5');
    (await upstream.receiving('HEAD /none')).write(`${missing}stray`);
    expect(await caller.until('\r\n\r\n')).toBe(missing);
  });

  test('is waited for by a shutdown', async () => {
    const { ask, upstream, relay } = await streaming();
    const caller = await ask('GET /state');
    const server = await upstream.receiving('GET /state');
    let drained = false;
    const draining = relay.drain().then(() => (drained = true));
    server.write(`${head('HTTP/1.1 200 OK', 'Content-Length: 4')}do`);
    await caller.until('\r\ndo');
    expect(drained).toBe(false);
    server.write('ne');
    await draining;
    await caller.until('done');
  });
});

describe('a failure', () => {
  test('to connect is no lost reply', async () => {
    const { ask, upstream, failures } = await streaming();
    await upstream.close();
    expect(await (await ask('DELETE /state')).until(').')).toContain('cannot reach the upstream');
    expect(failures).toHaveLength(1);
    expect(failures[0]).not.toBeInstanceOf(NoReply);
  });

  test('of the upstream after the body is a lost reply', async () => {
    const { ask, upstream, failures } = await streaming();
    const caller = await ask('PUT /state', 'Content-Length: 5');
    caller.write('hello');
    (await upstream.receiving('hello')).socket.destroy();
    expect(await caller.until('may or may not')).toMatch(/^HTTP\/1.1 502 /);
    expect(failures).toEqual([expect.any(NoReply)]);
  });

  test('of the upstream while the front looks at the head is a 502', async () => {
    const { ask, upstream } = await streaming(async ({ send }) => {
      const reply = await send();
      await waitFor('the reply to break', () => reply.stream.destroyed);
      return reply;
    });
    const caller = await ask('GET /state');
    (await upstream.receiving('GET')).end(`${head('HTTP/1.1 200 OK', 'Content-Length: 100')}part`);
    expect(await caller.until(').')).toMatch(/^HTTP\/1.1 502 /);
  });

  test("of the upstream in the reply's body closes the caller's connection without the last chunk", async () => {
    const { ask, upstream } = await streaming();
    const caller = await ask('GET /state');
    const server = await upstream.receiving('GET');
    server.write(`${head('HTTP/1.1 200 OK', 'Transfer-Encoding: chunked')}4\r\npart\r\n`);
    await caller.until('part');
    server.socket.destroy();
    expect(await caller.all()).toMatch(/part\r\n$/);
  });
});

describe('a caller that hangs up', () => {
  test('before the send has nothing sent', async () => {
    const arrived = gate();
    const { ask, upstream, failures } = await streaming(async ({ hangUp, send }) => {
      arrived.open();
      await once(hangUp, 'abort');
      return send();
    });
    const caller = await ask('DELETE /state');
    await arrived.opened;
    caller.socket.destroy();
    await waitFor('the send to fail', () => failures[0]);
    expect(failures).toMatchObject([{ message: expect.stringContaining('was not sent') }]);
    expect(upstream.connections).toEqual([]);
  });

  test('in the middle of its body leaves the upstream without the last chunk', async () => {
    const { ask, upstream, failures } = await streaming();
    const caller = await ask('PUT /state', 'Transfer-Encoding: chunked');
    caller.write('4\r\npart\r\n');
    const server = await upstream.receiving('part');
    caller.socket.destroy();
    expect(await server.all()).toMatch(/part\r\n$/);
    expect(failures).toEqual([expect.any(NoReply)]);
  });

  test("after its body does not keep the reply's head from the front", async () => {
    const seen = { hangUp: undefined, status: undefined };
    const { ask, upstream } = await streaming(async ({ hangUp, send }) => {
      seen.hangUp = hangUp;
      const reply = await send();
      seen.status = reply.status;
      return reply;
    });
    const caller = await ask('PUT /state', 'Content-Length: 5');
    caller.write('hello');
    const server = await upstream.receiving('hello');
    caller.socket.destroy();
    await waitFor('the hang-up', () => seen.hangUp.aborted);
    server.write(CREATED);
    expect(await waitFor('the head', () => seen.status)).toBe(201);
  });
});

describe('the idle limit', () => {
  test.each([
    ['a body that stops', ['Content-Length: 9'], 'part', 408],
    ['a body that never starts', ['Content-Length: 9'], '', 408],
    ['an upstream that does not answer', ['Content-Length: 4'], 'body', 504],
    ['an upstream that gives no go-ahead', ['Content-Length: 4', EXPECT], '', 504],
  ])('ends %s, as a lost reply', async (_what, headers, body, status) => {
    const { ask, upstream, failures } = await streaming(undefined, 200);
    const caller = await ask('PUT /state', ...headers);
    caller.write(body);
    expect(await caller.until('applied.')).toMatch(`HTTP/1.1 ${status} `);
    expect(failures).toEqual([expect.any(NoReply)]);
    await (await upstream.receiving('PUT')).all();
  });

  test('ends a reply that stops', async () => {
    const { ask, upstream } = await streaming(undefined, 1_000);
    const caller = await ask('GET /state');
    const server = await upstream.receiving('GET');
    server.write(`${head('HTTP/1.1 200 OK', 'Content-Length: 100')}part`);
    expect(await caller.all()).toMatch(/\r\npart$/);
    await server.all();
  });

  test('spares the wait for a turn, and transfers that are slow but moving', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const [arrived, turn] = [gate(), gate()];
    const { ask, upstream } = await streaming(async ({ send }) => {
      arrived.open();
      await turn.opened;
      return send();
    }, 1_000);
    const trickle = async (from: Wire, to: Wire) => {
      for (const letter of 'wxyz') {
        vi.advanceTimersByTime(900);
        from.write(letter);
        while (!to.received.endsWith(letter)) await once(to.socket, 'data');
      }
    };
    const caller = await ask('PUT /state', 'Content-Length: 4');
    await arrived.opened;
    vi.advanceTimersByTime(5_000);
    turn.open();
    while (!upstream.connections[0]?.received) await nextLoop();
    const [server] = upstream.connections;
    await trickle(caller, server);
    server.write(head('HTTP/1.1 200 OK', 'Content-Length: 4'));
    await once(caller.socket, 'data');
    await trickle(server, caller);
    expect(caller.received).toBe(`${head('HTTP/1.1 200 OK', 'Content-Length: 4')}wxyz`);
  });
});

test('memory is bounded: a body is not read while its request waits, or while the other side is not reading', async () => {
  const turn = gate();
  const { ask, upstream } = await streaming(({ send }) => turn.opened.then(() => send()));
  const length = `Content-Length: ${128 * MIB.length}`;
  const caller = await ask('PUT /state', length);
  expect(await writeUntilBlocked(caller)).toBeLessThan(8);

  turn.open();
  const server = await upstream.receiving('PUT');
  server.socket.pause();
  expect(await writeUntilBlocked(caller)).toBeLessThan(8);

  caller.socket.pause();
  server.write(head('HTTP/1.1 200 OK', length));
  expect(await writeUntilBlocked(server)).toBeLessThan(8);
});
