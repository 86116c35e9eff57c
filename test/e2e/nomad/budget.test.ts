// What counts towards `--max-buffered` besides bodies.
import { expect, test } from 'vitest';
import { dial, startNomadSidecar, startScriptedUpstream, waitFor } from '../../lab/index.ts';
import { adminListener } from '../../lab/telemetry.ts';

const MIB = 2 ** 20;

async function start(script, ...flags: string[]) {
  const upstream = await startScriptedUpstream(script);
  const admin = await adminListener();
  const limits = ['--max-buffered', '8MiB', '--max-body', '1MiB', '--read-timeout', '5m'];
  const sidecar = await startNomadSidecar({ url: upstream.host }, [...limits, ...admin.args, ...flags]);
  const holds = (check: (bytes: number) => boolean) =>
    waitFor('the bytes in the budget', async () => check((await admin.series()).specgate_buffered_bytes));
  return { sidecar, holds };
}

test("a history that has no room leaves Nomad's own index, and is given back", async () => {
  const version = (Version: number) => ({
    ID: 'web',
    NodePool: 'default',
    Version,
    CreateIndex: 10,
    JobModifyIndex: 10 + Version,
  });
  let padding = 3 * MIB;
  const history = () => JSON.stringify({ Versions: [version(1), version(0)] }) + ' '.repeat(padding);
  const { sidecar, holds } = await start(
    ({ url }, response) => response.end(url.includes('/versions') ? history() : JSON.stringify(version(1))),
    '--nomad-index',
    'authored',
  );
  expect((await sidecar.api.read('/v1/job/web')).JobModifyIndex).toBe(10);
  padding = 4 * MIB;
  expect((await sidecar.api.read('/v1/job/web')).JobModifyIndex).toBe(11);
  await holds((bytes) => bytes === 0);
});

test('a job counts until its caller has read it, and one with no room is refused', async () => {
  const job = JSON.stringify({ ID: 'web', JobModifyIndex: 0 }) + ' '.repeat(24 * MIB);
  const flags = ['--nomad-index', 'authored', '--max-buffered', '64MiB'];
  const { sidecar, holds } = await start((_request, response) => response.end(job), ...flags);
  const slow = await dial(sidecar.url);
  slow.socket.pause();
  slow.write('GET /v1/job/web HTTP/1.1\r\nHost: nomad\r\n\r\n');
  await waitFor('the reply to begin', () => slow.socket.readableLength > 0);
  const refused = await sidecar.api.get('/v1/job/web');
  expect(refused).toMatchObject({ status: 503, text: expect.stringContaining('--max-buffered') });
  slow.socket.destroy();
  await holds((bytes) => bytes === 0);
  expect((await sidecar.api.get('/v1/job/web')).status).toBe(200);
});
