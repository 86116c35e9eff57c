// What counts towards `--max-buffered` besides bodies.
import { expect, test } from 'vitest';
import { dial, idleJob, startNomadSidecar, startScriptedUpstream, waitFor } from '../../lab/index.ts';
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

test('open writes with large headers fill the budget, and ordinary requests carry on', async () => {
  const { sidecar, holds } = await start((_request, response) => response.end('{}'));
  const open = async () => {
    const wire = await dial(sidecar.url);
    wire.write(`PUT /v1/jobs HTTP/1.1\r\nHost: nomad\r\nX-Pad: ${'x'.repeat(1e6)}\r\nContent-Length: 2\r\n\r\n`);
    return wire;
  };
  const held = await Promise.all(Array.from({ length: 7 }, open));
  await holds((bytes) => bytes > 7e6);
  expect(await (await open()).all()).toMatch(/^HTTP\/1.1 503[^]*--max-buffered\); the request was not sent$/);
  await sidecar.api.ok('PUT', '/v1/jobs', { Job: idleJob() });
  for (const { socket } of held) socket.resetAndDestroy();
  await holds((bytes) => bytes === 0);
});

test("a history that has no room leaves Nomad's own index, and is given back", async () => {
  const version = (Version: number) => ({
    ID: 'web',
    NodePool: 'default',
    Version,
    CreateIndex: 10,
    JobModifyIndex: 10 + Version,
  });
  let padding = 6 * MIB;
  const history = () => JSON.stringify({ Versions: [version(1), version(0)] }) + ' '.repeat(padding);
  const { sidecar, holds } = await start(
    ({ url }, response) => response.end(url.includes('/versions') ? history() : JSON.stringify(version(1))),
    '--nomad-index',
    'authored',
  );
  expect((await sidecar.api.read('/v1/job/web')).JobModifyIndex).toBe(10);
  padding = 8 * MIB;
  expect((await sidecar.api.read('/v1/job/web')).JobModifyIndex).toBe(11);
  await holds((bytes) => bytes === 0);
});
