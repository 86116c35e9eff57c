import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { parseEndpoint } from '../../../src/relay/endpoint.ts';
import { goProxyRule } from '../../../src/relay/proxy-rules.ts';
import { createUpstream } from '../../../src/relay/upstream.ts';
import { closeLater } from '../../lab/basics.ts';

test('a tunnel holds early writes, keeps the bytes that come with its answer, and passes a half-close', async () => {
  let head = '';
  const proxy = createServer({ allowHalfOpen: true }, (socket) =>
    socket.once('data', (chunk) => {
      head = String(chunk);
      socket.write('HTTP/1.1 200 OK\r\n\r\nearly');
      const chunks: Buffer[] = [];
      socket.on('data', (next) => chunks.push(next)).on('end', () => socket.end(Buffer.concat(chunks)));
    }),
  );
  closeLater(proxy);
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const proxyRule = goProxyRule({ HTTP_PROXY: `127.0.0.1:${(proxy.address() as AddressInfo).port}` });
  const tunnel = createUpstream(parseEndpoint('http://a.test:1', ['http']), undefined, { proxyRule }).dial();

  const sent = randomBytes(4_000_000);
  const received = await buffer(tunnel.end(sent));
  expect(head).toMatch(/^CONNECT a\.test:1 HTTP\/1\.1\r\n.*\r\n\r\n$/s);
  expect(received.equals(Buffer.concat([Buffer.from('early'), sent]))).toBe(true);
});
