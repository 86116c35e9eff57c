// Messages that Node will not send as they came, and throws inside the sidecar. Neither may end the process.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { NO_FOLLOW } from '../../../lab/docker-writes.ts';
import { dial, startDockerSidecar, startScriptedUpstream, waitFor } from '../../../lab/index.ts';
import { bodyOf, CHUNKED, chunk, head, SWITCHED, useRaw } from './raw.ts';

const raw = useRaw();
const OK = `${head('HTTP/1.1 200 OK', 'Content-Length: 2')}OK`;

describe('a message that Node will not send as it came', () => {
  test('a request that announces trailers and has no chunks is answered by the upstream', async () => {
    const { client, server } = await raw.open('GET /_ping', ['Trailer: X-Sum']);
    server.write(OK);
    expect(await client.until('\r\n\r\nOK')).toBe(OK);
  });

  test('a reply with trailers reaches an HTTP/1.0 client without them', async () => {
    const client = await dial(raw.sidecar.host);
    client.write(head('GET /old-trailers HTTP/1.0'));
    const server = await raw.upstream.receiving('GET /old-trailers');
    server.write(`${head('HTTP/1.1 200 OK', CHUNKED, 'Trailer: X-Sum') + chunk('hello')}0\r\nX-Sum: 42\r\n\r\n`);
    expect(bodyOf(await client.all())).toBe('hello');
  });

  test('a file name that is not ASCII keeps its bytes, after a length and beside Expect', async () => {
    const name = 'Content-Disposition: attachment; filename="caf\xe9"';
    const { client, server } = await raw.open('PUT /named', ['Content-Length: 1', name, 'Expect: 100-continue'], 'x');
    expect(server.received).toContain(name);
    server.write(`${head('HTTP/1.1 200 OK', 'Content-Length: 4', name)}done`);
    expect(await client.until('done')).toContain(name);
  });

  test.each([
    ['a status below 100', head('HTTP/1.1 099 Low', 'Content-Length: 0')],
    ['a switch that was not asked for', SWITCHED],
  ])('%s is a 502', async (_what, reply) => {
    const { client, server } = await raw.open('GET /broken');
    server.write(reply);
    expect(await client.until('}\n')).toMatch(/^HTTP\/1.1 502 /);
  });
});

test('an answer that comes before the body was written reaches the caller', async () => {
  const { client, server } = await raw.open('PUT /early', ['Content-Length: 1']);
  // A stopped sidecar finds the body and the closed upstream at once, and writes before it reads.
  process.kill(raw.sidecar.pid, 'SIGSTOP');
  try {
    await waitFor('the sidecar to stop', () => /\) T /.test(readFileSync(`/proc/${raw.sidecar.pid}/stat`, 'utf8')));
    client.write('x');
    server.write(`${head('HTTP/1.1 403 Forbidden', 'Content-Length: 2')}no`);
    server.socket.destroySoon();
    await waitFor('the upstream to close', () => server.closed);
  } finally {
    process.kill(raw.sidecar.pid, 'SIGCONT');
  }
  expect(await client.until('\r\n\r\n')).toMatch(/^HTTP\/1.1 403 /);
});

/** Loaded into the sidecar. It makes Node throw while one reply is written, and from a timer and a promise. */
const FAULTS = `
  import { ServerResponse } from 'node:http';
  const { writeHead } = ServerResponse.prototype;
  ServerResponse.prototype.writeHead = function (status, ...rest) {
    const fail = () => { throw new TypeError(['a', 'secret'].join(' ')); };
    if (status === 200 && this.req.url === '/now') fail();
    if (this.req.url === '/timer') setTimeout(fail);
    if (this.req.url === '/promise') Promise.resolve().then(fail);
    return writeHead.call(this, status, ...rest);
  };`;

test.each([
  ['/now', 502],
  ['/timer', 200],
  ['/promise', 200],
])('a throw in serving %s is logged without its message, and the next request is served', async (path, status) => {
  const upstream = await startScriptedUpstream((_request, response) => response.end('{}'));
  const nodeArgs = ['--import', `data:text/javascript,${encodeURIComponent(FAULTS)}`];
  const sidecar = await startDockerSidecar(upstream.host, NO_FOLLOW, { nodeArgs });
  expect((await sidecar.api.get(path)).status).toBe(status);
  const line = await sidecar.until('the fault to be logged', () => sidecar.logs('internal error')[0]);
  expect(line).toMatchObject({ level: 'error', error: 'TypeError' });
  expect(sidecar.stderr).not.toContain('a secret');
  expect((await sidecar.api.get('/_ping')).status).toBe(200);
});
