// The spans of requests that switch protocols, fail or are given up.
import { expect, test } from 'vitest';
import { dial, startCollector, startDockerSidecar, startRawUpstream } from '../../lab/index.ts';
import { NO_FOLLOW } from '../../lab/docker-writes.ts';
import { newTrace, spanOf } from '../../lab/telemetry.ts';

/** Sends a request of a new trace, and returns both ends of it once it has reached the upstream. */
async function startRelay() {
  const [collector, upstream] = [await startCollector(), await startRawUpstream()];
  const sidecar = await startDockerSidecar(upstream.host, NO_FOLLOW, { env: collector.env });
  return async (line: string, headers = '') => {
    const trace = newTrace();
    const caller = await dial(sidecar.host);
    caller.write(`${line} HTTP/1.1\r\nHost: d\r\ntraceparent: ${trace.headers.traceparent}\r\n${headers}\r\n`);
    const daemon = await upstream.receiving(trace.traceId);
    return { trace, caller, daemon, span: (kind: string) => spanOf(collector, trace, kind) };
  };
}

test('an upgraded and a hijacked request each have a server and a client span', async () => {
  const send = await startRelay();
  const upgrade = 'Connection: Upgrade\r\nUpgrade: tcp\r\n';
  for (const [status, headers] of [
    [101, upgrade],
    [200, ''],
  ] as const) {
    const { trace, caller, daemon, span } = await send('POST /containers/web/attach?stream=1', headers);
    daemon.write(`HTTP/1.1 ${status} OK\r\n${headers}\r\noutput`);
    await caller.until('output');
    const client = await span('client');
    expect(daemon.received).toContain(`traceparent: 00-${trace.traceId}-${client.spanId}-01\r\n`);
    daemon.end();
    caller.end();

    const attributes = { 'http.response.status_code': status };
    const common = { name: 'POST /containers/{name}/attach', attributes, status: { code: 'unset' } };
    expect(client).toMatchObject(common);
    expect(await span('server')).toMatchObject({ ...common, spanId: client.parentSpanId, parentSpanId: trace.spanId });
  }
});

test('a lost upstream is an error on both sides, and a caller that gives up on neither', async () => {
  const send = await startRelay();
  const lost = await send('GET /version');
  lost.daemon.socket.destroy();
  expect([await lost.span('server'), await lost.span('client')]).toMatchObject([
    { status: { code: 'error' }, attributes: { 'error.type': '502' } },
    { status: { code: 'error' }, attributes: { 'error.type': 'ECONNRESET' } },
  ]);

  const left = await send('GET /version');
  left.caller.socket.destroy();
  for (const kind of ['server', 'client']) expect((await left.span(kind)).status.code).toBe('unset');
});
