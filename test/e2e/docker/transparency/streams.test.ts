// Streams keep their timing, their back-pressure and their ends.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { dial, fakeClock, type Wire, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { bodyOf, CHUNKED, chunk, head, LAST_CHUNK, SWITCHED, startRaw, UPGRADE, useRaw } from './raw.ts';

const raw = useRaw();
const STREAM = head('HTTP/1.1 200 OK', CHUNKED);

describe('a stream', () => {
  test('has its headers flushed before its first byte', async () => {
    const { client, server } = await raw.open('POST /containers/c/wait');
    server.write(STREAM);
    expect(await client.until('\r\n\r\n')).toBe(STREAM);
  });

  test('flows both ways at once, chunk by chunk', async () => {
    const { client, server } = await raw.open('POST /build', [CHUNKED]);
    server.write(STREAM);
    for (const step of ['one', 'two']) {
      client.write(chunk(`context ${step}`));
      await server.until(`context ${step}`);
      server.write(chunk(`progress ${step}`));
      await client.until(`progress ${step}`);
    }
    client.write(LAST_CHUNK);
    await server.until(`\r\n${LAST_CHUNK}`);
    server.write(LAST_CHUNK);
    expect(bodyOf(await client.until(`\r\n${LAST_CHUNK}`))).toBe(
      chunk('progress one') + chunk('progress two') + LAST_CHUNK,
    );
  });

  test('still gets its reply after the client half-closes', async () => {
    const { client, server } = await raw.open('GET /containers/c/logs');
    client.end();
    await server.all();
    server.end(STREAM + chunk('late') + LAST_CHUNK);
    expect(bodyOf(await client.all())).toBe(chunk('late') + LAST_CHUNK);
  });

  test('gets a refusal that comes while it is still uploading', async () => {
    const { client, server } = await raw.open('POST /build', [CHUNKED], chunk('context'));
    server.end(`${head('HTTP/1.1 400 Bad Request', 'Connection: close', 'Content-Length: 7')}refused`);
    client.write(chunk('x'.repeat(2 ** 20)));
    expect(await client.until('refused')).toMatch(/^HTTP\/1.1 400 /);
  });

  test.each([
    ['before the reply', 'GET /events', [], ''],
    ['during the reply', 'GET /events', [], STREAM],
    ['during an upload', 'POST /build', [CHUNKED], ''],
    ['before an upgrade', 'POST /containers/c/attach', UPGRADE, ''],
    ['after an upgrade', 'POST /containers/c/attach', UPGRADE, SWITCHED],
  ])('frees its upstream connection when the client hangs up %s', async (_when, line, headers, reply) => {
    const { client, server } = await raw.open(line, headers);
    server.write(reply);
    await client.until(reply);
    client.socket.destroy();
    expect(bodyOf(await server.all())).toBe('');
  });
});

describe('back-pressure', () => {
  const TOTAL = 64 * 2 ** 20;
  const BLOCK = Buffer.alloc(2 ** 16);

  /** A relay without back-pressure would take all of it while the reader is stopped. */
  async function expectHeldBack(from: Wire, to: Wire) {
    let [written, read] = [0, 0];
    to.socket
      .removeAllListeners('data')
      .on('data', (bytes) => (read += bytes.length))
      .pause();
    const writing = (async () => {
      for (; written < TOTAL; written += BLOCK.length) if (!from.socket.write(BLOCK)) await once(from.socket, 'drain');
    })();
    await waitFor('the writer to stall', async () => {
      const before = written;
      await sleep(100);
      return written === before;
    });
    expect(written).toBeLessThan(TOTAL / 8);
    to.socket.resume();
    await writing;
    await waitFor('the rest', () => read >= TOTAL);
    expect(read).toBe(TOTAL);
  }

  test('reaches the upstream from a slow reader', async () => {
    const { client, server } = await raw.open('GET /images/get');
    server.write(head('HTTP/1.1 200 OK', 'Connection: close', `Content-Length: ${TOTAL}`));
    await client.until('\r\n\r\n');
    await expectHeldBack(server, client);
  });

  test('reaches the client from a slow upstream, in an upload past the limit on guarded bodies', async () => {
    const { client, server } = await raw.open('POST /images/load', [`Content-Length: ${TOTAL}`]);
    await expectHeldBack(client, server);
  });

  test('works both ways after an upgrade', async () => {
    const { client, server } = await raw.open('POST /containers/c/attach', UPGRADE);
    server.write(SWITCHED);
    await client.until(SWITCHED);
    await expectHeldBack(server, client);
    await expectHeldBack(client, server);
  });
});

suite('after six silent hours', ['libfaketime'], () => {
  test('events, a wait, an attach, an upload and an idle connection all go on', async () => {
    const clock = fakeClock();
    const { open, sidecar, upstream } = await startRaw(clock.env);
    const events = await open('GET /events');
    const wait = await open('POST /containers/c/wait');
    const attach = await open('POST /containers/c/attach', UPGRADE);
    const upload = await open('POST /build', [CHUNKED]);
    const unfinished = await dial(sidecar.host);
    unfinished.write('GET /unfinished HTTP/1.1\r\n');
    const idle = await open('GET /_ping');
    for (const [{ client, server }, reply] of [
      [events, STREAM],
      [attach, SWITCHED],
      [idle, head('HTTP/1.1 204 No Content')],
    ] as const) {
      server.write(reply);
      await client.until('\r\n\r\n');
    }

    for (let hour = 0; hour < 6; hour++) {
      clock.advance(3600);
      // Wakes the sidecar, which then runs every timer that is due.
      (await open('GET /_ping')).client.socket.destroy();
    }
    // The one thing that should time out has, so the sidecar did see the hours pass.
    expect(await unfinished.all()).toMatch(/^HTTP\/1.1 408 /);

    events.server.write(chunk('an event'));
    await events.client.until('an event');
    wait.server.write(STREAM + chunk('an exit code'));
    await wait.client.until('an exit code');
    attach.client.write('input');
    await attach.server.until('input');
    upload.client.write(chunk('more context'));
    await upload.server.until('more context');
    idle.client.write(head('GET /again HTTP/1.1', 'Host: docker'));
    await upstream.receiving('GET /again');
  });
});
