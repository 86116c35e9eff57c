// A connection to an upstream through an HTTP proxy's CONNECT. Like a socket, it takes writes before it is open.
import { request } from 'node:http';
import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { readBeforeFailingWrites } from '../node-workarounds/early-reply.ts';
import { authorityOf, type TcpEndpoint } from './endpoint.ts';
import type { Proxy } from './proxy-rules.ts';

/** As long as Go waits for a proxy's answer. */
const ANSWER_MS = 60_000;

/** The header that logs in to the proxy, as a flat list. */
export function proxyLogin({ login }: Proxy): string[] {
  return login ? ['Proxy-Authorization', `Basic ${Buffer.from(login).toString('base64')}`] : [];
}

/** `socket` is a new connection to the proxy. */
export function tunnelThrough(socket: Socket, proxy: Proxy, endpoint: TcpEndpoint): Duplex {
  const whenOpen = (step: () => void): void => {
    if (tunnel.connecting) tunnel.once('connect', step);
    else step();
  };
  const stream = new Duplex({
    read: () => whenOpen(() => socket.resume()),
    write: (chunk: Buffer, _encoding, done) => whenOpen(() => socket.write(chunk, done)),
    final: (done) => whenOpen(() => socket.end(done)),
    destroy(error, done) {
      clearTimeout(timer);
      socket.destroy();
      done(error);
    },
  });
  // Node's Agent calls these methods of net.Socket on a connection that it keeps.
  const tunnel = Object.assign(stream, {
    connecting: true,
    setKeepAlive: () => stream,
    setTimeout: () => stream,
    ref: () => socket.ref() && stream,
    unref: () => socket.unref() && stream,
  });
  // Nothing has reached the upstream yet, which `syscall` tells those who word the error.
  const fail = (cause: string): void =>
    void tunnel.destroy(Object.assign(new Error(`CONNECT: ${cause}`), { syscall: 'connect' }));
  const timer = setTimeout(() => fail('no answer'), ANSWER_MS).unref();

  const path = authorityOf(endpoint);
  const headers = ['Host', path, ...proxyLogin(proxy)];
  request({ method: 'CONNECT', path, headers, createConnection: () => socket })
    .on('error', (error: NodeJS.ErrnoException) => fail(error.code ?? error.message))
    .on('connect', ({ statusCode }, _socket, early: Buffer) => {
      socket.on('error', (error) => tunnel.destroy(error));
      if (statusCode !== 200) return fail(`status ${statusCode}`);
      clearTimeout(timer);
      readBeforeFailingWrites(socket);
      if (early.length > 0) tunnel.push(early);
      socket.on('end', () => tunnel.push(null));
      socket.on('data', (chunk: Buffer) => {
        if (!tunnel.push(chunk)) socket.pause();
      });
      tunnel.connecting = false;
      tunnel.emit('connect');
    })
    .end();
  return tunnel;
}
