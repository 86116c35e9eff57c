// Bytes that have passed through do not stay in memory until V8 happens to collect them.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { usage, waitFor } from '../../../lab/index.ts';
import { head, SWITCHED, startRaw, UPGRADE } from './raw.ts';

const TOTAL = 256 * 2 ** 20;
const BLOCK = Buffer.alloc(2 ** 20);
const LENGTH = `Content-Length: ${TOTAL}`;
const RAW = head('HTTP/1.1 200 OK');

test.each([
  ['a download', 'server', 'GET /images/get', [], head('HTTP/1.1 200 OK', LENGTH)],
  ['an upload', 'client', 'POST /images/load', [LENGTH], ''],
  ['output after an upgrade', 'server', 'POST /containers/c/attach', UPGRADE, SWITCHED],
  ['input after an upgrade', 'client', 'POST /containers/c/attach', UPGRADE, SWITCHED],
  ['output without an upgrade', 'server', 'POST /containers/c/attach', [], RAW],
  ['input without an upgrade', 'client', 'POST /containers/c/attach', [], RAW],
  ['the body of an upgrade', 'client', 'POST /containers/c/attach', [...UPGRADE, LENGTH], ''],
])('%s of 256 MiB leaves little behind', async (_what, writer, line, headers, reply) => {
  const { open, sidecar } = await startRaw();
  const { client, server } = await open(line, headers);
  server.write(reply);
  await client.until(reply && '\r\n\r\n');
  const [from, to] = writer === 'client' ? [client, server] : [server, client];
  const before = usage(sidecar.pid).rssMiB;

  let read = 0;
  to.socket.removeAllListeners('data').on('data', (bytes) => (read += bytes.length));
  for (let written = 0; written < TOTAL; written += BLOCK.length)
    if (!from.socket.write(BLOCK)) await once(from.socket, 'drain');
  await waitFor('the rest', () => read === TOTAL);

  // Left to itself, Node 20 keeps over 32 MiB of them and Node 24 over 64.
  expect(usage(sidecar.pid).peakMiB - before).toBeLessThan(32);
});
