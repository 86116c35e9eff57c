// A collector that is dead, stalled or refusing costs telemetry, and nothing else.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { expect, test } from 'vitest';
import { closeLater, freePort, type Sidecar, startCollector } from '../../lab/index.ts';
import { adminListener, startPlainSidecar, warnings } from '../../lab/telemetry.ts';

const HOUR_MS = '3600000';

async function serve(server: Server) {
  closeLater(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const logged = (sidecar: Sidecar, msg: string) => sidecar.until(`"${msg}"`, () => sidecar.logs(msg)[0]);

test.each(['http/protobuf', 'grpc'])('a dead %s collector is reported once, and so is its return', async (protocol) => {
  const port = await freePort();
  const sidecar = await startPlainSidecar({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://user:hush@127.0.0.1:${port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
    // Too short for a retry.
    OTEL_EXPORTER_OTLP_TIMEOUT: '700',
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1',
    OTEL_METRICS_EXPORTER: 'none',
  });
  const ping = async () => expect(await sidecar.api.get('/_ping')).toMatchObject({ status: 200, text: 'OK' });
  for (let i = 0; i < 10; i++) await ping();
  expect(await logged(sidecar, 'cannot export traces')).toMatchObject({
    collector: `http://127.0.0.1:${port}`,
    cause: expect.stringMatching(/ECONNREFUSED|Deadline exceeded|timed out/),
  });
  for (let i = 0; i < 10; i++) await ping();

  const collector = await startCollector({ port, grpc: protocol === 'grpc' });
  await sidecar.until('spans', () => ping().then(() => collector.spans.length > 0));
  expect((await logged(sidecar, 'exporting traces again')).failedExports).toBeGreaterThan(1);
  expect(await sidecar.stop()).toBe(0);
  expect(warnings(sidecar)).toHaveLength(1);
  expect(sidecar.stderr).not.toContain('hush');
});

test('a stalled collector changes no reply, fills no heap and does not hold up the exit', async () => {
  let connected = false;
  const sidecar = await startPlainSidecar({
    OTEL_EXPORTER_OTLP_ENDPOINT: await serve(createServer({ pauseOnConnect: true }, () => (connected = true))),
    OTEL_EXPORTER_OTLP_TIMEOUT: HOUR_MS,
    OTEL_BSP_EXPORT_TIMEOUT: HOUR_MS,
    OTEL_BSP_SCHEDULE_DELAY: '0',
    OTEL_METRIC_EXPORT_INTERVAL: HOUR_MS,
    SPECGATE_FLUSH_TIMEOUT: '300ms',
    // The requests below hold 80 MB. Spans that kept their text, or a slice of it, would end the process.
    NODE_OPTIONS: '--max-old-space-size=48',
  });
  const long = 'x'.repeat(800_000);
  for (let i = 0; i < 100; i++) {
    const [path, agent] = i % 2 ? [`/containers/web/json?${long}`, 'test'] : ['/_ping', long];
    expect((await sidecar.api.get(path, { 'User-Agent': agent })).text).toBe('OK');
  }
  expect(connected).toBe(true);
  expect(await sidecar.stop()).toBe(0);
  const causes = Object.fromEntries(warnings(sidecar).map(({ msg, cause }) => [msg, cause]));
  const cause = 'not taken within 300 ms of exit (--flush-timeout)';
  expect(causes).toEqual({ 'cannot export traces': cause, 'cannot export metrics': cause });
});

test('spans past the queue are dropped, and the log says how many', async () => {
  const held = [];
  const slow = createHttpServer((request, response) => request.resume().on('end', () => held.push(response)));
  const admin = await adminListener();
  const sidecar = await startPlainSidecar(
    {
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: await serve(slow),
      OTEL_EXPORTER_OTLP_TIMEOUT: HOUR_MS,
      OTEL_BSP_EXPORT_TIMEOUT: HOUR_MS,
      OTEL_BSP_MAX_QUEUE_SIZE: '4',
      SPECGATE_FLUSH_TIMEOUT: '1ms',
    },
    admin.args,
  );
  for (let i = 0; i < 10; i++) await sidecar.api.get('/_ping');
  // A scrape ends the spans that were put off.
  await admin.scrape();
  (await sidecar.until('an export', () => held[0])).end();
  await sidecar.until('the next export', () => held[1]);
  await sidecar.api.get('/_ping');
  // Of 20 spans, one batch was on its way and one was queued.
  expect((await logged(sidecar, 'telemetry is incomplete')).cause).toMatch(/^Dropped 1[12] spans/);
});

test("a refusal is logged by its status, and never by the collector's own words", async () => {
  const refusing = createHttpServer(({ headers }, response) => response.writeHead(401).end(headers.authorization));
  const sidecar = await startPlainSidecar({
    OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: await serve(refusing),
    OTEL_EXPORTER_OTLP_HEADERS: 'authorization=hush',
  });
  expect(await sidecar.stop()).toBe(0);
  expect(warnings(sidecar)).toMatchObject([{ msg: 'cannot export metrics', cause: 'HTTP 401' }]);
  expect(sidecar.stderr).not.toContain('hush');
});
