// A real Nomad shows this only when a lost write and the next meet within one commit, as they do in the runs under faults.
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  checkedRegister,
  closeLater,
  idleJob,
  startNomadSidecar,
  startScriptedUpstream,
  tempDir,
  waitFor,
} from '../../lab/index.ts';

/** An upstream that answers nothing grants no lock, and a write without its lock would never be sent. */
const LONE = ['--no-nomad-shared'];

test.each<[string, number, (response: ServerResponse) => unknown]>([
  ['a reset', 502, (response) => response.destroy()],
  ["a gateway's 502", 502, (response) => response.writeHead(502).end()],
  ["an agent's lost connection to its server", 500, (response) => response.writeHead(500).end('rpc error: EOF')],
])('after %s, a Nomad write keeps its turn while it may still be applied', async (_name, failure, fail) => {
  const arrivals: number[] = [];
  const upstream = await startScriptedUpstream(({ url }, response) =>
    url === '/v1/jobs' && arrivals.push(performance.now()) === 1
      ? fail(response)
      : response.end('{"JobModifyIndex":2}'),
  );
  const { api } = await startNomadSidecar({ url: upstream.host });
  const job = idleJob();
  const replies = await Promise.all([checkedRegister(api, job, 1), checkedRegister(api, job, 1)]);

  expect(replies.map(({ status }) => status).sort((a, b) => a - b)).toEqual([200, failure]);
  // A lower bound, which load cannot break.
  expect(arrivals[1] - arrivals[0]).toBeGreaterThan(1500);
});

test.each([
  ['64 writes', 64, 0, []],
  ['a quarter of --max-buffered', 2, 150_000, ['--max-buffered', '1MiB', '--max-body', '200KiB']],
])('past %s overdue, no more are sent until their connections die', async (_name, count, bytes, args) => {
  // A unix socket, to which the number of connections has no other limit.
  const socket = join(tempDir(), 'nomad.sock');
  const held: ServerResponse[] = [];
  const upstream = createServer((request, response) => {
    request.resume();
    if (held.length < count) held.push(response);
    else response.end('{}');
  });
  closeLater(upstream);
  await once(upstream.listen(socket), 'listening');
  const { api } = await startNomadSidecar({ url: `unix://${socket}` }, [...LONE, '--write-timeout', '1s', ...args]);
  const write = () => api.post('/v1/jobs', { Job: idleJob(undefined, { Meta: { pad: 'x'.repeat(bytes) } }) });

  const replies = await Promise.all(Array.from({ length: count }, write));
  expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([504]));
  expect(await write()).toMatchObject({
    status: 503,
    text: `specgate: Nomad has yet to answer ${count} earlier writes; the write was not sent`,
  });
  for (const response of held) response.destroy();
  await waitFor('a write to pass', async () => (await write()).status === 200);
});

test('writes that queue behind overdue ones for a connection are bounded', async () => {
  const upstream = await startScriptedUpstream(() => {});
  const args = ['--write-timeout', '300ms', '--nomad-max-connections', '1'];
  const { api } = await startNomadSidecar({ url: upstream.host }, [...LONE, ...args]);
  const write = () => api.post('/v1/jobs', { Job: idleJob() });
  expect((await write()).status).toBe(504);
  for (let batch = 0; batch < 8; batch++) await Promise.all(Array.from({ length: 128 }, write));
  expect(await write()).toMatchObject({ status: 503, text: expect.stringContaining('1024 requests are already') });
});
