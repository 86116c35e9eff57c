// Generated requests that pass through, and their replies. SPELLINGS and SEED make a longer or another run.
import { once } from 'node:events';
import { expect, test, vi } from 'vitest';
import { NO_FOLLOW } from '../../lab/docker-writes.ts';
import {
  dial,
  freePort,
  startDaemon,
  startDockerSidecar,
  startEtcd,
  startEtcdSidecar,
  startNomad,
  startNomadSidecar,
  startRawUpstream,
  startScriptedUpstream,
  type Wire,
} from '../../lab/index.ts';
import type { Need } from '../../lab/needs.ts';
import { suite } from '../../lab/suite.ts';
import { seeded } from '../../lab/random.ts';
import { parseMessage, spellReply, spellRequest } from './pass-through.ts';

const CASES = Number(process.env.SPELLINGS ?? 200);
const SEED = process.env.SEED ?? '1';
const timeout = 60_000 + CASES * 1000;
/** Reads whose answers do not change: plain ones, ones that the front learns from, and unknown ones. */
const PATHS = {
  docker: ['/_ping', '/v1.41/configs', '/v1.41/services/none', '/none'],
  nomad: ['/v1/status/leader', '/v1/job/none/versions', '/v1/none'],
  etcd: ['/version', '/none'],
};

const shown = (text: string) => JSON.stringify(text.replace(/(.)\1{99,}/g, '$1...'));

/** Quicker than the lab's polling, which matters over hundreds of cases. */
async function finished(wire: Wire) {
  if (!wire.ended && !wire.closed) await new Promise((resolve) => wire.socket.on('end', resolve).on('close', resolve));
  wire.socket.destroy();
  return wire.received;
}

async function ask(url: string, text: string) {
  const wire = await dial(url);
  wire.write(text);
  return finished(wire);
}

test('generated requests and replies keep their status, headers, body and trailers', { timeout }, async () => {
  const upstream = await startRawUpstream();
  const sidecar = await startDockerSidecar(upstream.host, NO_FOLLOW);
  for (let i = 0; i < CASES; i++) {
    const random = seeded(`${SEED} pass ${i}`);
    const request = spellRequest([...PATHS.docker, '/v1.41/containers/c/attach'], random);
    const reply = spellReply(request.method, random);
    const context = `case ${i}: ${shown(request.text)} answered by ${shown(reply.text)}`;

    const answered = ask(sidecar.host, request.text);
    const connected = () => upstream.connections[i] ?? Promise.reject(new Error(`not sent, in ${context}`));
    const server = await Promise.race([
      vi.waitUntil(() => upstream.connections[i], { interval: 1, timeout }),
      answered.then(connected),
    ]);
    while (!parseMessage(server.received)) await once(server.socket, 'data');
    expect(parseMessage(server.received), context).toMatchObject({
      first: request.text.slice(0, request.text.indexOf(' HTTP/')) + ' HTTP/1.1',
      headers: expect.arrayContaining(request.endToEnd),
      body: request.body,
      trailers: request.trailers,
    });

    server.end(reply.text);
    const answer = parseMessage(await answered, request.method === 'HEAD' || reply.status === 304);
    expect(answer, context).toMatchObject({
      status: reply.status,
      headers: expect.arrayContaining(reply.endToEnd),
      body: reply.body,
    });
    // Only chunks can carry trailers. HTTP/1.0 has none, and a refused upgrade ends with its connection.
    if (answer.chunked) expect(answer.trailers, context).toEqual(reply.trailers);
    if (request.version === '1.0') expect(answer.chunked, context).toBe(false);
  }
  expect(sidecar.logs('internal error')).toEqual([]);
});

test('the admin listener answers every generated request', { timeout }, async () => {
  const admin = `http://127.0.0.1:${await freePort()}`;
  const upstream = await startScriptedUpstream((_request, response) => response.end('{}'));
  const sidecar = await startDockerSidecar(upstream.host, [...NO_FOLLOW, '--admin-listen', admin]);
  for (let i = 0; i < CASES; i++) {
    const { text } = spellRequest(['/livez', '/readyz', '/metrics', '/none'], seeded(`${SEED} admin ${i}`));
    // It too closes on a large body or header that it has not read.
    if (text.length > 10_000) continue;
    expect(parseMessage(await ask(admin, text), true)?.status, shown(text)).toBe(text.includes(' /none') ? 404 : 200);
  }
  expect(sidecar.logs('internal error')).toEqual([]);
});

const FRONTS = {
  async docker() {
    const { host } = await startDaemon();
    const sidecar = await startDockerSidecar(host, NO_FOLLOW);
    return { upstream: host, listen: sidecar.host, sidecar };
  },
  async nomad() {
    const { url } = await startNomad();
    const sidecar = await startNomadSidecar({ url });
    return { upstream: url, listen: sidecar.url, sidecar };
  },
  async etcd() {
    const [{ url }] = (await startEtcd()).members;
    const sidecar = await startEtcdSidecar(url);
    return { upstream: url, listen: sidecar.url, sidecar };
  },
};
const NEEDS: Record<string, Need[]> = { docker: ['swarm'], nomad: ['namespace', 'nomad'], etcd: ['namespace', 'etcd'] };

for (const [front, start] of Object.entries(FRONTS)) {
  suite(`generated pass-through requests: ${front}`, NEEDS[front], () => {
    test("each gets the upstream's own answer", { timeout }, async () => {
      const { listen, upstream, sidecar } = await start();
      const announced = `GET ${PATHS[front][0]} HTTP/1.1\r\nHost: lab\r\nTrailer: X-Sum\r\nConnection: close\r\n\r\n`;
      for (const url of [upstream, listen]) expect(await ask(url, announced)).toMatch(/^HTTP\/1.1 200 /);

      for (let i = 0; i < CASES; i++) {
        const { text, method, body } = spellRequest(PATHS[front], seeded(`${SEED} real ${i}`));
        // Go closes on a large body that it has not read, and the reset can overtake its reply.
        if (body.length > 1000) continue;
        const [direct, relayed] = await Promise.all(
          [upstream, listen].map(async (url) => parseMessage(await ask(url, text), method === 'HEAD')),
        );
        expect(relayed, shown(text)).toMatchObject({ status: direct.status, body: direct.body });
      }
      expect(sidecar.logs('internal error')).toEqual([]);
    });
  });
}
