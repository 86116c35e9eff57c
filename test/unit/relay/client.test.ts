// The relay's HTTP client and its pool of connections.
import { expect, test, vi } from 'vitest';
import { HttpClient } from '../../../src/relay/http/client.ts';
import { waitFor } from '../../lab/basics.ts';
import { startRawUpstream } from '../../lab/wire.ts';
import { head, recordingObserver, upstreamAt } from './fixture.ts';

const OK = head('HTTP/1.1 200 OK', 'Content-Length: 0');

async function withOneConnection() {
  const upstream = await startRawUpstream();
  const client = new HttpClient(upstreamAt(upstream.host), recordingObserver().observer, { maxConnections: 1 });
  const post = (target: string, signal?: AbortSignal) =>
    client.fetch({ method: 'POST', target, headers: [], body: Buffer.from('{}') }, { signal });
  return { upstream, client, post };
}

test.each([
  ['is free again', (server) => server.write(OK)],
  ['is replaced', (server) => server.end(head('HTTP/1.1 200 OK', 'Connection: close'))],
])('a request aborted in the queue fails at once, and is not sent when the connection %s', async (_what, answer) => {
  const { upstream, client, post } = await withOneConnection();
  const first = post('/first');
  const server = await upstream.receiving('/first');
  const abort = new AbortController();
  const aborted = [post('/aborted', abort.signal), post('/aborted', AbortSignal.abort())];
  const last = post('/last');
  expect(client.waiting).toBe(3);
  abort.abort();
  await Promise.all(aborted.map((reply) => expect(reply).rejects.toMatchObject({ status: 504 })));

  answer(server);
  await first;
  (await upstream.receiving('/last')).write(OK);
  await last;
  expect(upstream.connections.map(({ received }) => received).join()).not.toContain('/aborted');
  expect(client.waiting).toBe(0);
});

test('an idle connection is used again, unless the upstream has half-closed it', async () => {
  const { upstream, post } = await withOneConnection();
  const warnings = vi.spyOn(process, 'emitWarning');
  // More than ten, at which Node warns of listeners that pile up on a connection.
  for (let i = 0; i < 12; i++) {
    const reply = post(`/${i}/`);
    (await upstream.receiving(`/${i}/`)).write(OK);
    await reply;
  }
  expect(warnings).not.toHaveBeenCalled();
  expect(upstream.connections).toHaveLength(1);
  const [idle] = upstream.connections;
  idle.end();
  await waitFor('the pool to close it', () => idle.ended);
  const reply = post('/next');
  (await upstream.receiving('/next')).write(OK);
  expect((await reply).status).toBe(200);
});
