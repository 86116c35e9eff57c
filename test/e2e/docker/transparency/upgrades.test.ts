// Connections that stop being HTTP/1.
import { describe, expect, test } from 'vitest';
import { dial, waitFor } from '../../../lab/index.ts';
import { bodyOf, CHUNKED, chunk, EVERY_BYTE, head, LAST_CHUNK, useRaw } from './raw.ts';

const raw = useRaw();
const offer = (protocol: string) => ['Connection: Upgrade', `Upgrade: ${protocol}`];
const switched = (protocol: string) => head('HTTP/1.1 101 UPGRADED', ...offer(protocol));
const BODY = '{"Detach":false,"Tty":false}';
const LENGTH = `Content-Length: ${BODY.length}`;

/** Every byte goes both ways, and output still flows after the end of input. */
async function expectRawStream({ client, server }) {
  client.received = server.received = '';
  client.end(EVERY_BYTE);
  expect(await server.all()).toBe(EVERY_BYTE);
  server.end(EVERY_BYTE);
  expect(await client.all()).toBe(EVERY_BYTE);
}

describe('an upgrade', () => {
  test.each([
    ['POST /v1.41/containers/c/attach?stream=1&stdin=1', 'tcp'],
    ['GET /v1.41/containers/c/attach/ws', 'websocket'],
    ['POST /session', 'h2c'],
    ['POST /grpc', 'h2c'],
    ['POST /a/route/of/the/future', 'other'],
  ])('of %s to %s becomes a raw stream with half-close', async (line, protocol) => {
    const ends = await raw.open(line, [...offer(protocol), 'Content-Length: 0']);
    expect(ends.server.received).toBe(ends.sent);
    ends.server.write(switched(protocol));
    expect(await ends.client.until('\r\n\r\n')).toBe(switched(protocol));
    await expectRawStream(ends);
  });

  test.each([
    ['with its headers', LENGTH, BODY, ''],
    ['in a later packet', LENGTH, '', BODY],
    ['split across packets', LENGTH, BODY.slice(0, 9), BODY.slice(9)],
    ['chunked', CHUNKED, chunk(BODY), LAST_CHUNK],
  ])('keeps a body that comes %s', async (_how, framing, first, second) => {
    const ends = await raw.open('POST /exec/e/start', [...offer('tcp'), framing], first);
    ends.client.write(second);
    expect(await ends.server.until(`\r\n\r\n${first}${second}`)).toBe(ends.sent + first + second);
    ends.server.write(switched('tcp'));
    await ends.client.until(switched('tcp'));
    await expectRawStream(ends);
  });

  test('keeps input and a half-close that come with the request, and output that comes with the 101', async () => {
    const { client, server } = await raw.open('POST /exec/e/start', [...offer('tcp'), LENGTH], `${BODY}early input`);
    client.end();
    await server.until(BODY);
    server.write(`${switched('tcp')}early output`);
    expect(bodyOf(await server.all())).toBe(`${BODY}early input`);
    server.end(', late output');
    expect(bodyOf(await client.all())).toBe('early output, late output');
  });

  test('works on a connection that has carried a request before', async () => {
    const { client, server } = await raw.open('HEAD /_ping');
    server.write(head('HTTP/1.1 200 OK', 'Content-Length: 0'));
    await client.until('\r\n\r\n');
    client.write(head('POST /exec/again/start HTTP/1.1', 'Host: docker', ...offer('tcp'), LENGTH) + BODY);
    const next = await raw.upstream.receiving('/exec/again/');
    await next.until(BODY);
    next.write(switched('tcp'));
    await client.until(switched('tcp'));
    await expectRawStream({ client, server: next });
  });

  test('still takes input after the upstream half-closes', async () => {
    const { client, server } = await raw.open('POST /containers/c/attach', offer('tcp'));
    server.end(switched('tcp'));
    await client.all();
    client.end('input');
    expect(bodyOf(await server.all())).toBe('input');
  });

  test.each([
    ['404 Not Found', 'POST /containers/c/attach'],
    ['200 OK', 'GET /_ping'],
  ])('that is answered %s does not become a tunnel for a write that no guard sees', async (status, line) => {
    const next = `${head('POST /services/hidden/update?version=1 HTTP/1.1', 'Host: docker', 'Content-Length: 2')}{}`;
    const { client, server } = await raw.open(line, offer('tcp'), next);
    server.write(`${head(`HTTP/1.1 ${status}`, 'Content-Length: 7')}refused`);
    expect(await client.until('refused')).toContain(status);
    client.end(next);
    await client.all();
    expect(server.received).not.toContain('hidden');
  });
});

describe('an attach with no Upgrade header', () => {
  test.each([
    ['POST /containers/c/attach', [], ''],
    ['POST /exec/e/start', [LENGTH], BODY],
  ])('to %s becomes a raw stream after its 200', async (line, headers, body) => {
    const ends = await raw.open(line, headers, body);
    await ends.server.until(`\r\n\r\n${body}`);
    const reply = head('HTTP/1.1 200 OK', 'Content-Type: application/vnd.docker.raw-stream');
    ends.server.write(reply);
    expect(await ends.client.until('\r\n\r\n')).toBe(reply);
    await expectRawStream(ends);
  });
});

describe('a connection that opens with the HTTP/2 preface', () => {
  const PREFACE = 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n';

  test.each([PREFACE.length, 1, 9])('is tunnelled untouched, with %d bytes in its first packet', async (split) => {
    const known = raw.upstream.connections.length;
    const client = await dial(raw.sidecar.host);
    client.write(PREFACE.slice(0, split));
    // A whole exchange on another connection gives the sidecar time to read the first packet by itself.
    await raw.open('GET /_ping');
    client.write(PREFACE.slice(split));
    const server = await waitFor('the preface', () =>
      raw.upstream.connections.slice(known).find(({ received }) => received === PREFACE),
    );
    await expectRawStream({ client, server });
  });
});
