// /history, its bounds and its guards, and the records as OTLP logs. The upstream only has to answer.
import { expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import { historyListener } from '../../lab/history.ts';
import { api, startCollector } from '../../lab/index.ts';
import { adminListener, newTrace, startPlainSidecar, warnings } from '../../lab/telemetry.ts';

async function started(args: string[] = [], env = {}) {
  const history = await historyListener();
  const sidecar = await startPlainSidecar(env, [...history.args, ...args]);
  const remove = (name: string, headers = {}) => sidecar.api.send('DELETE', `/services/${name}`, undefined, headers);
  const names = async (filter: object) => (await history.read(filter)).records.map(({ name }) => name).join(' ');
  return { history, sidecar, remove, names, admin: api(history.url) };
}

test('filters select records, and a wrong one says what to type', async () => {
  const { history, sidecar, remove, names, admin } = await started();
  await remove('a', { 'Specgate-Actor': 'ci job 1' });
  await remove('b');
  const { next } = await history.read();
  await sidecar.api.post('/configs/create', { Name: 'c', Labels: { 'com.docker.stack.namespace': 'shop' } });
  for (const [filter, expected] of [
    [{}, 'a b c'],
    [{ actor: 'ci job 1' }, 'a'],
    [{ stack: 'shop' }, 'c'],
    [{ verb: 'remove', kind: 'config' }, ''],
    [new URLSearchParams('name=a&name=c'), 'a c'],
    [{ after: next }, 'c'],
    [{ limit: ' 2' }, 'b c'],
    [{ since: '1H' }, 'a b c'],
    [{ since: '2999-01-01T00:00:00 01:00' }, ''],
  ] as const)
    expect(await names(filter), JSON.stringify(filter)).toBe(expected);
  expect(await history.read({ limit: 1 })).toMatchObject({ format: 1, omitted: 2, dropped: 0 });
  expect(await admin.get('/history?who=me')).toMatchObject({
    status: 400,
    text: expect.stringContaining('name, id, stack'),
  });
  expect(await admin.get('/history?since=15')).toMatchObject({
    status: 400,
    text: expect.stringMatching(/^since: .*unit/),
  });
});

test('a claim is not passed upstream, on a write or on a read', async () => {
  const { sidecar } = await started();
  const headers = { 'SPECGATE-ACTOR': 'me', 'X-Other': 'kept' };
  await sidecar.api.get('/_ping', headers);
  await sidecar.api.post('/services/create', {}, headers);
  await sidecar.api.post('/services/web/update?version=1', {}, headers);
  const sent = sidecar.upstream.requests.map(({ headers }) => [headers['specgate-actor'], headers['x-other']]);
  expect(sent).toEqual(Array(4).fill([undefined, 'kept']));
});

test("a deploy's own configs add no record, and its header hides no other write", async () => {
  const { sidecar, remove, names } = await started();
  const own = { 'Specgate-Lock': '1' };
  await sidecar.api.post('/configs/create', { Name: 'specgate-lock-1' }, own);
  await sidecar.api.post('/configs/create', { Name: 'specgate-lock-2' });
  await sidecar.api.post('/configs/create', { Name: 'nginx' }, own);
  await remove('specgate-web', own);
  expect(await names({})).toBe('specgate-lock-2 nginx specgate-web');
});

test('the oldest records make room within --history-size', async () => {
  const { history, remove } = await started(['--history-size', '4KiB']);
  for (let i = 1; i <= 40; i++) await remove(`s${i}`);
  const { records, dropped } = await history.read();
  expect([records.at(-1).name, records[0].name, records.length]).toEqual(['s40', `s${dropped + 1}`, 40 - dropped]);
  expect(JSON.stringify(records).length).toBeLessThan(4096);
  expect(records.length).toBeGreaterThan(5);
});

test('a loopback listener refuses a foreign Host, takes no write, and sends a strict policy', async () => {
  const { admin } = await started();
  for (const path of ['/', '/history', '/present', '/page.js']) {
    for (const Host of ['evil.example', 'localhost.evil.example:9470', '127.0.0.1.evil.example'])
      expect((await admin.get(path, { Host })).status).toBe(403);
    for (const Host of ['LocalHost:1', '[::1]:9470', '127.0.0.1']) {
      const { status, headers } = await admin.get(path, { Host });
      expect([status, headers['content-security-policy']]).toEqual([
        200,
        expect.stringMatching(/^default-src 'none'(?!.*unsafe)/),
      ]);
    }
    expect((await admin.post(path, {})).status).toBe(405);
  }
  expect((await admin.get('/metrics', { Host: 'prometheus.example' })).status).toBe(200);
});

test('it is off by default, and needs an admin listener', async () => {
  const { url, args } = await adminListener();
  await startPlainSidecar({}, args);
  expect(await api(url).get('/history')).toMatchObject({ status: 404, text: expect.stringContaining('--history') });
  expect((await api(url).get('/')).status).toBe(404);
  expect(await command(['serve', '--history'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--admin-listen'),
  });
});

test.each([false, true])("a record is an OTLP log record in its write's trace (gRPC: %s)", async (grpc) => {
  const collector = await startCollector({ grpc });
  const { sidecar, remove } = await started([], { ...collector.env, OTEL_BLRP_SCHEDULE_DELAY: '600000' });
  const { traceId, headers } = newTrace();
  await remove('web', { ...headers, 'Specgate-Actor': 'ci job 412' });
  await sidecar.stop();
  const span = collector.spans.find(({ name }) => name === 'specgate.write');
  expect(span.attributes).toMatchObject({
    'specgate.verb': 'remove',
    'specgate.object.name': 'web',
    'specgate.actor': 'ci job 412',
  });
  expect(collector.logs).toMatchObject([
    {
      body: 'remove service web by ci job 412: applied',
      severity: 'INFO',
      traceId,
      spanId: span.spanId,
      attributes: span.attributes,
    },
  ]);
});

test('every signal can go as http/json, with no time limit', async () => {
  const collector = await startCollector();
  const unlimited = ['EXPORTER_OTLP', 'BSP_EXPORT', 'BLRP_EXPORT', 'METRIC_EXPORT'].map((name) => [
    `OTEL_${name}_TIMEOUT`,
    '0',
  ]);
  const env = { ...collector.env, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json', ...Object.fromEntries(unlimited) };
  const { sidecar, remove } = await started([], env);
  await remove('web');
  await sidecar.stop();
  const sent = collector.requests.map(({ path, body }) => `${path} ${Object.keys(JSON.parse(String(body))).join()}`);
  expect(new Set(sent)).toEqual(
    new Set(['/v1/traces resourceSpans', '/v1/metrics resourceMetrics', '/v1/logs resourceLogs']),
  );
  expect(warnings(sidecar)).toEqual([]);
});
