// The standard OTEL_ variables, from the environment of a sidecar to what its collector receives.
import { readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createAuthority, startCollector, tempDir, UNBUNDLED, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { adminListener, newTrace, startPlainSidecar, warnings } from '../../lab/telemetry.ts';

/** One request, then an exit. */
async function runOnce(env: NodeJS.ProcessEnv, main?: string) {
  const sidecar = await startPlainSidecar(env, [], main);
  expect((await sidecar.api.get('/_ping')).text).toBe('OK');
  expect(await sidecar.stop()).toBe(0);
  return sidecar;
}

test.each([
  [' HTTP/Protobuf ', ['/otlp/v1/metrics', '/otlp/v1/traces'], 'content-encoding'],
  ['gRPC\n', [expect.stringMatching(/MetricsService/), expect.stringMatching(/TraceService/)], 'grpc-encoding'],
])('over %j, both signals are flushed at exit with their headers and resource', async (protocol, paths, encoding) => {
  const collector = await startCollector({ grpc: protocol.startsWith('g') });
  const sidecar = await runOnce({
    OTEL_EXPORTER_OTLP_ENDPOINT: ` ${collector.url.toUpperCase()}/otlp/\n`,
    OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
    OTEL_EXPORTER_OTLP_HEADERS: 'Authorization = Basic a2V5%3D=, tenant=all',
    OTEL_EXPORTER_OTLP_TRACES_HEADERS: 'tenant=traces',
    OTEL_EXPORTER_OTLP_COMPRESSION: 'GZIP',
    OTEL_SERVICE_NAME: ' Gate 1 ',
    OTEL_RESOURCE_ATTRIBUTES: 'service.name=other, team = a%2Cb,',
    OTEL_BSP_SCHEDULE_DELAY: '600000',
  });
  const common = { authorization: 'Basic a2V5==', [encoding]: 'gzip' };
  expect(collector.requests.toSorted((a, b) => a.path.localeCompare(b.path))).toMatchObject([
    { path: paths[0], headers: { ...common, tenant: 'all' } },
    { path: paths[1], headers: { ...common, tenant: 'traces' } },
  ]);
  const resource = { 'service.name': 'Gate 1', team: 'a,b', 'host.name': hostname() };
  expect(collector.spans).toMatchObject([
    { kind: 'client', resource },
    { kind: 'server', resource },
  ]);
  expect(collector.metrics.find(({ name }) => name === 'specgate.queue.depth')).toMatchObject({ resource });
  expect(warnings(sidecar)).toEqual([]);
});

test('each signal can have its own endpoint and protocol, and its own pace', async () => {
  const [traces, metrics] = [await startCollector(), await startCollector({ grpc: true })];
  const { api } = await startPlainSidecar({
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${traces.url}/my/traces`,
    OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: metrics.url.replace('http://', ''),
    OTEL_EXPORTER_OTLP_METRICS_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_INSECURE: 'True',
    OTEL_METRIC_EXPORT_INTERVAL: '200',
    OTEL_BSP_SCHEDULE_DELAY: '600000',
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: ' 3',
  });
  for (let i = 0; i < 2; i++) await api.get('/_ping');
  await waitFor('a metric', () => metrics.metrics.some(({ name }) => name === 'http.server.request.duration'));
  await waitFor('a batch', () => traces.spans.length > 0);
  expect([traces.requests.map(({ path }) => path), traces.spans.length]).toEqual([['/my/traces'], 3]);
});

suite('a collector that wants a client certificate', ['openssl'], () => {
  test.each([false, true])('gets one (gRPC: %s)', async (grpc) => {
    const { ca, ...authority } = await createAuthority();
    const { cert, key } = await authority.issue('/CN=both');
    const pem = { ca: readFileSync(ca), cert: readFileSync(cert), key: readFileSync(key) };
    const collector = await startCollector({ grpc, tls: { ...pem, requestCert: true } });
    await runOnce({
      ...collector.env,
      // gRPC needs a name for TLS. HTTP gets the address: its look-up of localhost fails while the lab's shared
      // namespace has an interface with only IPv6, as it has after another file's LAN.
      OTEL_EXPORTER_OTLP_ENDPOINT: grpc ? collector.url.replace('127.0.0.1', 'localhost') : collector.url,
      OTEL_EXPORTER_OTLP_CERTIFICATE: `${ca}\n`,
      OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE: cert,
      OTEL_EXPORTER_OTLP_CLIENT_KEY: key,
    });
    expect(collector.spans).toHaveLength(2);
  });
});

test.each([
  [{}, ['sampled', 'none']],
  [{ OTEL_TRACES_SAMPLER: ' Always_On' }, ['sampled', 'unsampled', 'none']],
  [{ OTEL_TRACES_SAMPLER: 'always_off' }, []],
  [{ OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: ' 0.0 ' }, ['sampled']],
])('with %j, the recorded requests are those whose parent is %j', async (env, recorded) => {
  const collector = await startCollector();
  const sidecar = await startPlainSidecar({ ...collector.env, ...env });
  const parents = { sampled: newTrace().headers, unsampled: newTrace('00').headers, none: { traceparent: undefined } };
  for (const [name, headers] of Object.entries(parents)) {
    await sidecar.api.get(`/${name}`, headers.traceparent ? headers : {});
    const passed = sidecar.upstream.requests.at(-1).headers.traceparent;
    expect(passed === headers.traceparent).toBe(!recorded.includes(name));
  }
  await sidecar.stop();
  const servers = collector.spans.filter(({ kind }) => kind === 'server');
  expect(new Set(servers.map(({ attributes }) => attributes['url.path'].slice(1)))).toEqual(new Set(recorded));
});

test('a flood of reads is traced in part, unless a sampler is named, and costs no write its trace', async () => {
  const collector = await startCollector();
  const isTraced = ({ headers }) => headers.traceparent !== undefined;
  const readMany = ({ api }) => Promise.all(Array.from({ length: 50 }, () => api.get('/_ping')));
  const limited = await startPlainSidecar(collector.env);
  const reads = limited.upstream.requests;
  while (reads.every(isTraced) && reads.length < 10_000) await readMany(limited);
  expect(reads.every(isTraced)).toBe(false);
  const floodSize = reads.length;

  const trace = newTrace();
  await Promise.all([
    readMany(limited),
    limited.api.get('/traced', trace.headers),
    ...Array.from({ length: 50 }, () => limited.api.post('/write', {})),
  ]);
  await limited.stop();
  const paths = collector.spans.map(({ attributes }) => attributes['url.path']);
  expect(paths.filter((path) => path === '/write')).toHaveLength(50);
  expect(paths).toContain('/traced');

  const named = await startPlainSidecar({ ...collector.env, OTEL_TRACES_SAMPLER: 'parentbased_always_on' });
  while (named.upstream.requests.length < 2 * floodSize) await readMany(named);
  expect(named.upstream.requests.every(isTraced)).toBe(true);
});

/** Makes a sidecar print the CommonJS packages that it loaded, as it exits. A bundle does not show them. */
function listingPackages() {
  const file = join(tempDir(), 'list.cjs');
  const names = String.raw`String(Object.keys(require.cache)).match(/@\w+\/[\w-]+/g)`;
  writeFileSync(file, `process.on('exit', () => require('fs').writeSync(1, [...new Set(${names})].join(' ')));`);
  return { NODE_OPTIONS: `--require ${file}` };
}

test.each([
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }, [], /sdk|exporter|resources/],
  [{ OTEL_SDK_DISABLED: ' TRUE ' }, [], /sdk|exporter|resources/],
  [{ OTEL_TRACES_EXPORTER: 'None' }, ['/v1/metrics'], /exporter-trace|prometheus|grpc/],
  [{ OTEL_METRICS_EXPORTER: 'none ' }, ['/v1/traces'], /exporter-metrics|prometheus|grpc/],
])('with %j it exports to %j, and loads nothing else', async (env, paths, unused) => {
  const collector = await startCollector();
  const { stdout } = await runOnce(
    { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, ...env, ...listingPackages() },
    UNBUNDLED,
  );
  expect([...new Set(collector.requests.map(({ path }) => path))]).toEqual(paths);
  expect(stdout).toContain('@opentelemetry/api');
  expect(stdout).not.toMatch(unused);
});

suite('OTEL_TRACES_EXPORTER=otlp with no endpoint', ['namespace'], () => {
  test('exports traces, and nothing else, to port 4318 of this host', async () => {
    const collector = await startCollector({ port: 4318 });
    await runOnce({ OTEL_TRACES_EXPORTER: 'OTLP' });
    expect(collector.requests.map(({ path }) => path)).toEqual(['/v1/traces']);
  });
});

test('OTEL_SDK_DISABLED turns /metrics off too, and says so', async () => {
  const admin = await adminListener();
  await startPlainSidecar({ OTEL_SDK_DISABLED: 'true' }, admin.args);
  expect(await admin.scrape()).toMatchObject({ status: 404, text: expect.stringContaining('OTEL_SDK_DISABLED') });
});

test('a bad variable is named once in the log, without its value, and all else works', async () => {
  const collector = await startCollector();
  const sidecar = await runOnce({
    ...collector.env,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'hush',
    OTEL_EXPORTER_OTLP_METRICS_HEADERS: 'Authorization: Bearer hush',
  });
  expect(warnings(sidecar).map(({ msg }) => msg)).toEqual([
    'OTEL_EXPORTER_OTLP_PROTOCOL: type one of http/protobuf, http/json, grpc; it is ignored',
    expect.stringMatching(/^OTEL_EXPORTER_OTLP_METRICS_HEADERS: entry 1 is not key=value.*metrics are not exported$/),
  ]);
  expect([collector.spans.length, collector.metrics.length]).toEqual([2, 0]);
});
