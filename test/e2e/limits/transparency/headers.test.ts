// Large headers count towards --max-buffered at every stage of a request, and an ordinary request gets past them.
import { expect, test } from 'vitest';
import {
  dial,
  grpcFrame,
  rawGrpc,
  startDockerSidecar,
  startScriptedUpstream,
  startSidecar,
  tempDir,
  waitFor,
} from '../../../lab/index.ts';
import { adminListener } from '../../../lab/telemetry.ts';

const LIMITS = ['--max-buffered', '8MiB', '--max-body', '1MiB', '--read-timeout', '5m', '--follow', 'off'];
/** Three copies are charged, so two of these fit into seven eighths of the budget. */
const PAD = 'x'.repeat(1e6);

async function gauge() {
  const admin = await adminListener();
  const holds = (check: (bytes: number) => boolean) =>
    waitFor('the bytes in the budget', async () => check((await admin.series()).specgate_buffered_bytes));
  return { args: admin.args, holds };
}

test('HTTP headers count while they arrive, are served, wait in a pipeline or are upgraded', async () => {
  const upstream = await startScriptedUpstream(({ url }, response) => url === '/_ping' && response.end('OK'));
  const { args, holds } = await gauge();
  const sidecar = await startDockerSidecar(upstream.host, [...LIMITS, ...args]);
  const head = (more: string) => `GET /info HTTP/1.1\r\nHost: lab\r\n${more}`;
  for (const text of [
    head(`X-Pad: ${PAD}`),
    head(`X-Pad: ${PAD}\r\n\r\n`),
    head('\r\n') + head(`X-Pad: ${PAD.slice(-10_000)}\r\n\r\n`).repeat(90),
    head(`Connection: Upgrade\r\nUpgrade: tcp\r\nX-Pad: ${PAD}\r\n\r\n`),
  ]) {
    const wires = await Promise.all([0, 1, 2].map(() => dial(sidecar.host)));
    for (const wire of wires.slice(1)) wire.write(text);
    // If the third caller began before the last bytes of these two had arrived, any of the three could be refused.
    await waitFor('both to be sent', () => wires.every(({ socket }) => socket.writableLength === 0));
    let last = 0;
    await holds((bytes) => last === (last = bytes) && bytes > 5.8e6);
    wires[0].write(text);
    await wires[0].all();
    expect(wires.slice(1).map(({ ended, closed }) => ended || closed)).toEqual([false, false]);
    expect((await sidecar.api.get('/_ping')).text).toBe('OK');
    for (const { socket } of wires) socket.destroy();
    await holds((bytes) => bytes === 0);
  }
});

test('a body is not taken for headers, and a refusal names its cause', async () => {
  const upstream = await startScriptedUpstream((_request, response) => response.end('OK'));
  const { args, holds } = await gauge();
  const flags = [...LIMITS, ...args, '--max-buffered', '64KiB', '--max-body', '8KiB'];
  const wire = await dial((await startDockerSidecar(upstream.host, flags)).host);
  for (let i = 0; i < 30; i++) {
    wire.received = '';
    wire.write(`POST /build HTTP/1.1\r\nHost: lab\r\nContent-Length: 100000\r\n\r\n${PAD.slice(-100_000)}`);
    await wire.until('\r\n\r\nOK');
  }
  await holds((bytes) => bytes === 0);
  wire.write(`GET /info HTTP/1.1\r\nHost: lab\r\nX-Pad: ${PAD.slice(-40_000)}\r\n\r\n`);
  expect(await wire.all()).toMatch(/HTTP\/1.1 503[^]*\(--max-buffered\); the request was not sent$/);
});

test('gRPC metadata counts until its call ends', async () => {
  const { args, holds } = await gauge();
  const [listen, upstream] = ['listen', 'absent'].map((name) => `unix://${tempDir()}/${name}.sock`);
  await startSidecar(['--swarmkit-listen', listen, '--swarmkit-upstream', upstream, ...LIMITS, ...args]);
  const { open, send, session } = await rawGrpc(listen, { tls: false });
  const method = '/docker.swarmkit.v1.Control/UpdateService';
  const metadata = { 'x-pad': PAD.slice(-60_000) };
  const refusals = [];
  for (let i = 0; i < 60; i++) void open(method, metadata).result.then((result) => refusals.push(result));
  await holds((bytes) => bytes > 7e6);
  const refusal = await waitFor('a refusal', () => refusals[0]);
  expect(refusal).toMatchObject({
    code: 8,
    details: expect.stringMatching(/--max-buffered\); the call was not sent$/),
  });
  const ordinary = await send('/docker.swarmkit.v1.Control/ListNodes', grpcFrame(''));
  expect(ordinary.details).toContain('cannot reach the upstream');
  session.destroy();
  await holds((bytes) => bytes === 0);
});
