// Requests and replies keep their bytes.
import { describe, expect, test } from 'vitest';
import { dial } from '../../../lab/index.ts';
import { bodyOf, CHUNKED, chunk, EVERY_BYTE, head, LAST_CHUNK, useRaw } from './raw.ts';

const raw = useRaw();
const NO_CONTENT = head('HTTP/1.1 204 No Content');
/** Whether to keep a connection is each hop's own affair. */
const endToEnd = (message: string) => message.replace(/^Connection: keep-alive\r\n/m, '');

describe('a request', () => {
  test('keeps its target, and the case, order, repeats and bytes of its headers', async () => {
    const headers = ['x-lower: 1', 'X-UPPER: caf\xc3\xa9 \xff', 'Cookie: a', 'X-Empty: ', 'Cookie: b'];
    const { server, sent } = await raw.open('GET /v1.41//a/../b%2Fc?x=%7B+"y"&x', headers);
    expect(endToEnd(server.received)).toBe(sent);
  });

  test('keeps every byte of its body', async () => {
    const { server, sent } = await raw.open('PUT /containers/c/archive', ['Content-Length: 256'], EVERY_BYTE);
    expect(endToEnd(await server.until(EVERY_BYTE))).toBe(sent + EVERY_BYTE);
  });

  test('does not become chunked when it has no body', async () => {
    const { server } = await raw.open('POST /containers/c/start');
    expect(server.received).not.toMatch(/transfer-encoding/i);
    expect(bodyOf(server.received)).toBe('');
  });

  test('keeps its trailers', async () => {
    const body = `${chunk('data')}0\r\nX-Sum: 42\r\n\r\n`;
    const { server } = await raw.open('POST /build', [CHUNKED, 'Trailer: X-Sum'], body);
    expect(bodyOf(await server.until('42\r\n\r\n'))).toBe(body);
  });

  test('may have 200 KB of headers, and so may its reply', async () => {
    const big = `X-Registry-Config: ${'a'.repeat(200_000)}`;
    const { client, server } = await raw.open('POST /build', [big]);
    expect(server.received).toContain(big);
    server.write(head('HTTP/1.1 204 No Content', big));
    expect(await client.until('\r\n\r\n')).toContain(big);
  });

  test('may be HTTP/1.0 with no Host, and then gets no chunks', async () => {
    const client = await dial(raw.sidecar.host);
    client.write(head('GET /old HTTP/1.0'));
    (await raw.upstream.receiving('GET /old')).write(head('HTTP/1.1 200 OK', CHUNKED) + chunk('hello') + LAST_CHUNK);
    expect(bodyOf(await client.all())).toBe('hello');
  });

  test('may be pipelined and half-closed, and every reply still comes, in order', async () => {
    const client = await dial(raw.sidecar.host);
    client.end(['one', 'two'].map((name) => head(`GET /pipelined/${name} HTTP/1.1`, 'Host: docker')).join(''));
    for (const name of ['one', 'two']) {
      (await raw.upstream.receiving(`/pipelined/${name}`)).end(head('HTTP/1.1 200 OK', 'Content-Length: 3') + name);
    }
    expect(await client.all()).toMatch(/\r\n\r\noneHTTP[^]*\r\n\r\ntwo$/);
  });

  test('may follow another on its connection', async () => {
    const { client, server } = await raw.open('GET /first');
    server.write(NO_CONTENT);
    await client.until(NO_CONTENT);
    client.write(head('GET /second HTTP/1.1', 'Host: docker'));
    (await raw.upstream.receiving('GET /second')).write(`${head('HTTP/1.1 200 OK', 'Content-Length: 3')}two`);
    expect(await client.until('two')).toMatch(/^HTTP\/1.1 204 [^]*HTTP\/1.1 200 /);
  });
});

describe('a reply', () => {
  test('keeps its status line, headers and body, and gains nothing', async () => {
    const { client, server } = await raw.open('GET /odd');
    const reply =
      head('HTTP/1.1 418 Short And Stout', 'set-cookie: a', 'X-B: \xe9', 'set-cookie: b', 'Content-Length: 256') +
      EVERY_BYTE;
    server.write(reply);
    expect(await client.until(EVERY_BYTE)).toBe(reply);
  });

  test('to HEAD keeps its length and has no body', async () => {
    const { client, server } = await raw.open('HEAD /_ping');
    const reply = head('HTTP/1.1 200 OK', 'Content-Length: 2');
    server.write(reply);
    expect(await client.until('\r\n\r\n')).toBe(reply);
  });

  test('that the sidecar learns from keeps its bytes, even if it is not JSON', async () => {
    for (const body of ['[ {"ID":"a","Version":{"Index":18446744073709551615},"Spec":{"n":1.0}} ]\n', '[{"ID":\xff']) {
      const { client, server } = await raw.open('GET /v1.41/services');
      const reply = head('HTTP/1.1 200 OK', `Content-Length: ${body.length}`) + body;
      server.write(reply);
      expect(await client.until(body)).toBe(reply);
    }
  });

  test('keeps its trailers', async () => {
    const { client, server } = await raw.open('GET /trailers');
    const body = `${chunk('data')}0\r\nX-Status: done\r\n\r\n`;
    server.write(head('HTTP/1.1 200 OK', CHUNKED, 'Trailer: X-Status') + body);
    expect(bodyOf(await client.until('done\r\n\r\n'))).toBe(body);
  });

  test.each([
    ['chunked', CHUNKED, chunk('part')],
    ['counted', 'Content-Length: 100', 'part'],
  ])('that is %s and dies in the middle is seen to be cut off', async (_how, framing, body) => {
    const { client, server } = await raw.open('GET /images/get');
    server.write(head('HTTP/1.1 200 OK', framing) + body);
    await client.until('part');
    server.socket.destroy();
    expect(bodyOf(await client.all())).toBe(body);
  });

  test('that never comes is a 502, and the request is not sent again', async () => {
    const { client, server } = await raw.open('POST /containers/once/restart');
    server.socket.destroy();
    expect(await client.until('}\n')).toMatch(/^HTTP\/1.1 502 /);
    expect(raw.upstream.connections.filter(({ received }) => received.includes('/once/'))).toHaveLength(1);
  });
});

describe('Expect: 100-continue', () => {
  const headers = ['Expect: 100-continue', 'Content-Length: 4'];

  test("waits for the upstream's go-ahead", async () => {
    const { client, server } = await raw.open('POST /images/load', headers);
    expect(server.received).toContain('Expect: 100-continue');
    expect(client.received).toBe('');
    const proceed = head('HTTP/1.1 100 Continue');
    server.write(proceed);
    await client.until(proceed);
    client.write('data');
    await server.until('\r\n\r\ndata');
    server.write(NO_CONTENT);
    expect(endToEnd(await client.until('204'))).toBe(proceed + NO_CONTENT);
  });

  test("gets the upstream's refusal, and no go-ahead", async () => {
    const { client, server } = await raw.open('POST /images/load', headers);
    server.write(`${head('HTTP/1.1 403 Forbidden', 'Content-Length: 6')}denied`);
    expect(await client.until('denied')).toMatch(/^HTTP\/1.1 403 /);
  });
});
