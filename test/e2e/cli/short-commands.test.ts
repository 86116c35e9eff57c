// `run` starts its command before it has loaded, and ends without waiting for a collector that is not there.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { command, nowhere } from '../../lab/commands.ts';
import { closeLater, freePort, SPECGATE, specgate, startCollector, tempDir, UNBUNDLED } from '../../lab/index.ts';

async function serve(handle: (request: IncomingMessage, response: ServerResponse) => unknown) {
  const server = createServer((request, response) => void handle(request, response));
  closeLater(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** bash connects within a millisecond or two. The unbundled build is still loading long after that. */
const post = (bytes: number) => `
  exec 3<>/dev/tcp/127.0.0.1/\${NOMAD_ADDR##*:}
  printf 'POST /v1/client/upload HTTP/1.1\\r\\nHost: a\\r\\nConnection: close\\r\\nContent-Length: ${bytes}\\r\\n\\r\\n' >&3
  seq 1000000 | head -c ${bytes} >&3
  cat <&3`;

test.each([
  ['bundled', SPECGATE],
  ['unbundled', UNBUNDLED],
])('a request that arrives while the %s sidecar loads keeps its bytes, and is traced', async (_, main) => {
  const collector = await startCollector();
  let received: string;
  const NOMAD_ADDR = await serve(async (request, response) => {
    received = String(await buffer(request));
    response.end('taken');
  });
  const env = { ...nowhere(), ...collector.env, NOMAD_ADDR };
  const { code, stdout, stderr } = await specgate(['run', '--', 'bash', '-c', post(500_000)], { main, env });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/^HTTP\/1.1 200 [^]*taken/);
  const numbers = Array.from({ length: 100_000 }, (_, i) => `${i + 1}\n`).join('');
  expect(received === numbers.slice(0, 500_000)).toBe(true);
  expect(collector.spans.map(({ kind }) => kind)).toContain('server');
});

test('a command that ends at once still gets the warning about an unused front, and its metrics', async () => {
  const collector = await startCollector();
  const { code, stderr } = await command(['run', '--nomad-upstream', collector.url, '--', 'true'], collector.env);
  expect(code).toBe(0);
  expect(stderr).toContain('no request passed through the nomad front');
  expect(collector.metrics.map(({ name }) => name)).toContain('specgate.queue.depth');
});

test('a listener that cannot be bound stops the command from running', async () => {
  const taken = await serve(() => {});
  const docker = ['--docker-listen', `unix://${join(tempDir(), 'docker.sock')}`];
  const failed = await command(['run', ...docker, '--nomad-listen', taken, '--', 'echo', 'ran']);
  expect(failed).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(`cannot listen on ${taken}`) });
});

test('a collector that refuses connections is reported, and not waited for', async () => {
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${await freePort()}`,
    SPECGATE_FLUSH_TIMEOUT: '5s',
    NOMAD_ADDR: await serve((request, response) => request.resume().on('end', () => response.end())),
  };
  const { code, stderr } = await command(['run', '--', 'bash', '-c', post(1)], env);
  expect(code).toBe(0);
  // The exporter's retries outlast --flush-timeout, so waiting for them would give that as the cause.
  const causes = Object.fromEntries(
    stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .map(({ msg, cause }) => [msg, cause]),
  );
  expect(causes).toMatchObject({ 'cannot export traces': 'ECONNREFUSED', 'cannot export metrics': 'ECONNREFUSED' });
});

test('a collector that is slow, or busy at first, gets the last spans', async () => {
  let exports = 0;
  const env = {
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: await serve(async (request, response) => {
      await Promise.all([buffer(request), sleep(400)]);
      response.writeHead(++exports === 1 ? 503 : 200, { 'Retry-After': '0' }).end();
    }),
    OTEL_BSP_SCHEDULE_DELAY: '3600000',
    SPECGATE_FLUSH_TIMEOUT: '60s',
    NOMAD_ADDR: await serve((request, response) => request.resume().on('end', () => response.end())),
  };
  expect(await command(['run', '--', 'bash', '-c', post(1)], env)).toMatchObject({ code: 0, stderr: '' });
  expect(exports).toBe(2);
});

test('a stream that is still open when the command ends has both its spans', async () => {
  const collector = await startCollector();
  const NOMAD_ADDR = await serve((_request, response) => response.writeHead(200).write('{}\n'));
  const script = `
    exec 3<>/dev/tcp/127.0.0.1/\${NOMAD_ADDR##*:}
    printf 'GET /v1/event/stream HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n' >&3
    read -r <&3
    cat <&3 >/dev/null 2>&1 &`;
  expect(await command(['run', '--', 'bash', '-c', script], { ...collector.env, NOMAD_ADDR })).toMatchObject({
    code: 0,
  });
  expect(new Set(collector.spans.map(({ kind }) => kind))).toEqual(new Set(['server', 'client']));
});
