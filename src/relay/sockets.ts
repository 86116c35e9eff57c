// What the relays do with raw connections: look at their first bytes, join two, notice that a peer is gone.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { collectRelayedBuffers } from '../node-workarounds/force-gc.ts';

/** Keeps a NAT from forgetting a stream that is silent, and finds a peer that vanished. */
export const KEEP_ALIVE_MS = 30_000;
export const TCP_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS } as const;
/** As many as the kernel allows, which is what Go asks for. With Node's 511, a burst on a unix socket gets EAGAIN. */
export const BACKLOG = 65_535;
export const HTTP2_PREFACE = Buffer.from('PRI * HTTP/2.0\r\n');
export const NO_BYTES = Buffer.alloc(0);
const PROBE_INTERVAL_MS = 5_000;

/** Tells whether a connection opens with `prefix`, and leaves it paused with its bytes unread. */
export function opensWith(socket: Socket, prefix: Buffer, timeoutMs: number, then: (matches: boolean) => void): void {
  let seen = NO_BYTES;
  const giveUp = (): void => void socket.destroy();
  const timer = setTimeout(giveUp, timeoutMs).unref();
  const onData = (chunk: Buffer): void => {
    seen = Buffer.concat([seen, chunk]);
    const length = Math.min(seen.length, prefix.length);
    const matches = seen.compare(prefix, 0, length, 0, length) === 0;
    if (matches && length < prefix.length) return;
    clearTimeout(timer);
    socket.off('data', onData).off('end', giveUp).pause().unshift(seen);
    then(matches);
  };
  socket.on('data', onData).on('end', giveUp);
  socket.once('close', () => clearTimeout(timer));
}

/** Copies bytes both ways. Each direction ends by itself, so that output still flows after the end of input. */
export function splice(client: Duplex, upstream: Duplex): void {
  // A write to an upstream that has stopped reading fails, but what it had already sent must still be delivered.
  upstream.on('error', () => undefined);
  const finish = (): void => void client.end(() => client.destroy());
  upstream.once('close', finish);
  client.once('close', () => upstream.destroy());
  client.on('data', collectRelayedBuffers).pipe(upstream);
  upstream.on('data', collectRelayedBuffers).pipe(client);
}

/**
 * An end of input may be a half-close or a hang-up, and a silent stream would never show which. An empty write
 * does: it fails at once on a closed unix socket, and on TCP once keep-alive has found the peer gone.
 */
export function closeWhenPeerIsGone(socket: Socket): void {
  const probe = (): void => {
    if (socket.writable && socket.writableLength === 0) socket.write(NO_BYTES);
  };
  socket.once('end', () => {
    const timer = setInterval(probe, PROBE_INTERVAL_MS).unref();
    socket.once('close', () => clearInterval(timer));
    setImmediate(probe);
  });
}
