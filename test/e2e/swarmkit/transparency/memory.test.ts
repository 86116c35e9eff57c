// Messages that have passed through do not stay in memory until V8 happens to collect them.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { grpcFrame, rawGrpc, scriptedControl, startSwarmkitSidecar, usage } from '../../../lab/index.ts';

const MESSAGES = 128;
const MESSAGE = grpcFrame(Buffer.alloc(2 ** 20));

test('a stream of 128 MiB each way leaves little behind', async () => {
  const upstream = await scriptedControl(({ open, stream, finish }) => {
    open();
    stream.on('end', () => finish(0)).pipe(stream, { end: false });
  });
  const sidecar = await startSwarmkitSidecar(upstream.url, ['--follow', 'off']);
  const { stream, result } = (await rawGrpc(sidecar.url)).open('/never.heard.Of/It');
  const before = usage(sidecar.pid).rssMiB;

  let read = 0;
  stream.removeAllListeners('data').on('data', (bytes) => (read += bytes.length));
  for (let i = 0; i < MESSAGES; i++) if (!stream.write(MESSAGE)) await once(stream, 'drain');
  stream.end();

  expect([(await result).code, read]).toEqual([0, MESSAGES * MESSAGE.length]);
  expect(usage(sidecar.pid).peakMiB - before).toBeLessThan(32);
});
