// What becomes of each kind of bad OTEL_ variable.
import { expect, test } from 'vitest';
import { readTelemetrySettings } from '../../../src/telemetry/otel-env.ts';

const GOOD = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://collector:4318', OTEL_TRACES_SAMPLER: 'traceidratio' };

test.each([
  ['OTEL_EXPORTER_OTLP_TRACES_ENDPOINT', 'collector:4318', 'type a URL'],
  ['OTEL_EXPORTER_OTLP_TRACES_ENDPOINT', 'grpc://user:hush@collector', 'type a URL'],
  ['OTEL_EXPORTER_OTLP_TRACES_ENDPOINT', 'http://user:hush@collector:port', 'type a URL'],
  ['OTEL_EXPORTER_OTLP_TRACES_HEADERS', 'a=b,hush', 'entry 2 is not key=value'],
  ['OTEL_EXPORTER_OTLP_TRACES_HEADERS', 'a=hush;b=c', 'with commas'],
  ['OTEL_EXPORTER_OTLP_TRACES_HEADERS', 'a=hush%', 'broken escape'],
  ['OTEL_EXPORTER_OTLP_TRACES_HEADERS', 'a=hush%0Ab', 'printable ASCII'],
  ['OTEL_EXPORTER_OTLP_TRACES_HEADERS', 'a=', 'not name=value'],
  ['OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE', '/no/such/hush.pem', 'ENOENT'],
  ['OTEL_TRACES_EXPORTER', 'zipkin', 'type otlp or none'],
])('%s=%j stops that signal alone', (name, value, hint) => {
  const { traces, metrics, problems } = readTelemetrySettings({ ...GOOD, [name]: value });
  expect([traces, metrics.target.url.href]).toEqual([undefined, 'http://collector:4318/v1/metrics']);
  expect(problems).toEqual([expect.stringMatching(`^${name}: .*${hint}.*; traces are not exported$`)]);
  expect(problems[0]).not.toContain('hush');
});

test.each([
  ['OTEL_SDK_DISABLED', 'maybe', 'true, false'],
  ['OTEL_RESOURCE_ATTRIBUTES', 'team=a,b', 'entry 2'],
  ['OTEL_EXPORTER_OTLP_PROTOCOL', 'http', 'http/protobuf, http/json, grpc'],
  ['OTEL_EXPORTER_OTLP_TIMEOUT', '5s', 'milliseconds'],
  ['OTEL_EXPORTER_OTLP_COMPRESSION', 'zstd', 'gzip, none'],
  ['OTEL_TRACES_SAMPLER_ARG', '10%', 'from 0 to 1'],
  ['OTEL_TRACES_SAMPLER_ARG', '1.5', 'from 0 to 1'],
  ['OTEL_BSP_MAX_QUEUE_SIZE', '0', 'spans from 1'],
  ['OTEL_BSP_SCHEDULE_DELAY', '99999999999', 'milliseconds'],
  ['OTEL_METRIC_EXPORT_INTERVAL', '-1', 'milliseconds'],
])('%s=%j is named and ignored', (name, value, hint) => {
  expect(readTelemetrySettings({ ...GOOD, [name]: value })).toEqual({
    ...readTelemetrySettings(GOOD),
    problems: [expect.stringMatching(`^${name}: .*${hint}.*; it is ignored$`)],
  });
});

test.each([
  [{}, 'http://localhost:4318/v1/logs'],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }, 'http://localhost:4317/'],
])('an exporter with no endpoint and %j goes to %s', (env, url) => {
  const { traces, metrics, logs } = readTelemetrySettings({
    OTEL_LOGS_EXPORTER: 'otlp',
    OTEL_METRICS_EXPORTER: 'console',
    ...env,
  });
  expect([traces, metrics, logs.target.url.href]).toEqual([undefined, undefined, url]);
});

test('a timeout of zero is no limit', () => {
  const { traces } = readTelemetrySettings({ ...GOOD, OTEL_EXPORTER_OTLP_TIMEOUT: '0', OTEL_BSP_EXPORT_TIMEOUT: '0' });
  expect([traces.target.timeoutMs, traces.batch.exportTimeoutMillis]).toEqual([2 ** 31 - 1, 2 ** 31 - 1]);
});

test('a ratio and a name among the resource attributes are taken', () => {
  const env = { ...GOOD, OTEL_TRACES_SAMPLER_ARG: '.25', OTEL_RESOURCE_ATTRIBUTES: 'service.name=gate' };
  expect(readTelemetrySettings(env)).toMatchObject({
    traces: { sampler: { ratio: 0.25, parentBased: false } },
    resource: { 'service.name': 'gate' },
  });
});
