// HTTP/2 over TLS, where Node needs two workarounds.
import { once } from 'node:events';
import { connect as connectHttp2, createServer } from 'node:http2';
import type { Socket } from 'node:net';
import { setImmediate as nextLoop } from 'node:timers/promises';
import { connect } from 'node:tls';
import { expect, test } from 'vitest';
import { selfSigned } from '../../../src/fronts/swarmkit/self-signed.ts';
import { closeWhenStalled } from '../../../src/node-workarounds/tls-stall.ts';
import { BufferBudget } from '../../../src/relay/buffer-budget.ts';
import { GrpcRelay } from '../../../src/relay/grpc/relay.ts';
import { waitFor } from '../../lab/basics.ts';
import { defer } from '../../lab/cleanup.ts';
import { LIMITS, listenFor, recordingObserver, upstreamAt } from './fixture.ts';

const certificate = selfSigned();

function dial(url: string, ALPNProtocols?: string[]) {
  const socket = connect({ path: url.replace('unix://', ''), rejectUnauthorized: false, ALPNProtocols });
  const session = connectHttp2('http://lab', { createConnection: () => socket }).on('error', () => {});
  defer(() => socket.destroy());
  return { socket, call: () => session.request({ ':method': 'POST', ':path': '/lab/Call' }).on('error', () => {}) };
}

test('a TLS client that names no protocol is served', async () => {
  const relay = new GrpcRelay({
    route: () => ({ mode: 'buffer', known: true, handle: async () => ({ code: 5, details: 'served' }) }),
    upstream: upstreamAt('unix:///unused'),
    observer: recordingObserver().observer,
    limits: LIMITS,
    budget: new BufferBudget(1024),
  });
  const call = dial(await listenFor(relay, () => certificate)).call();
  const [headers] = await once(call.end(Buffer.alloc(5)), 'response');
  expect(headers['grpc-message']).toBe('served');
});

/** A client's connection whose peer went away just before two writes. */
async function losePeer() {
  const server = createServer().on('stream', (stream) => stream.on('error', () => {}).respond());
  let peer: Socket;
  const url = await listenFor(
    { accept: (socket) => void server.emit('connection', (peer = socket)) },
    () => certificate,
  );
  const { socket, call } = dial(url, ['h2']);
  const calls = [call(), call()];
  await Promise.all(calls.map((stream) => once(stream, 'response')));
  await waitFor('the settings to be acknowledged', () => socket.writableLength === 0);
  await nextLoop();
  // The descriptor below TLS, which closes at once.
  (peer as any)._parent.destroy();
  calls[0].close(8);
  calls[1].destroy(new Error('cancelled'));
  return socket;
}

test('a connection whose peer left just before two writes is closed', async () => {
  const leftAlone = await losePeer();
  const watched = await losePeer();
  closeWhenStalled(watched);
  await waitFor('the connection to close', () => watched.destroyed);
  // Node 26 notices by itself.
  expect(leftAlone.destroyed).toBe(Number.parseInt(process.versions.node, 10) >= 26);
});
