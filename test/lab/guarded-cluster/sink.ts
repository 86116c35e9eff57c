// A collector that keeps nothing, and that can be killed and started again.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { closeLater, freePort } from '../index.ts';

export type Sink = Awaited<ReturnType<typeof startSink>>;

export async function startSink() {
  const port = await freePort();
  const server = createServer((request, response) => request.resume().on('end', () => response.end()));
  const boot = () => once(server.listen(port, '127.0.0.1'), 'listening');
  const kill = closeLater(server);
  await boot();
  return {
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${port}`, OTEL_BSP_SCHEDULE_DELAY: '500' },
    kill,
    boot,
  };
}
