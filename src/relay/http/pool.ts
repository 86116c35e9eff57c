// Keep-alive connections to one upstream: Node's Agent, with our own way to dial.
import { Agent } from 'node:http';
import type { Duplex } from 'node:stream';
import { readBeforeFailingWrites } from '../../node-workarounds/early-reply.ts';
import { KEEP_ALIVE_MS } from '../sockets.ts';

const MAX_IDLE = 64;

export class Pool extends Agent {
  readonly #dial: () => Duplex;

  /** Past `maxConnections`, requests wait for a connection. */
  constructor(dial: () => Duplex, maxConnections = Number.POSITIVE_INFINITY) {
    super({ keepAlive: true, keepAliveMsecs: KEEP_ALIVE_MS, maxSockets: maxConnections, maxFreeSockets: MAX_IDLE });
    this.#dial = dial;
  }

  get waiting(): number {
    return Object.values(this.requests).reduce((count, queue) => count + (queue?.length ?? 0), 0);
  }

  override createConnection(): Duplex {
    // Node writes headers that include Expect in the socket's default encoding. We hold one character for each byte.
    const socket = this.#dial().setDefaultEncoding('latin1');
    readBeforeFailingWrites(socket);
    // An idle connection has no request to report an error to.
    socket.on('error', () => undefined);
    // Our connections may be half-open, and the Agent would hand out one that the upstream has closed.
    return socket.once('end', () => {
      if (this.#owns(socket)) socket.destroy();
    });
  }

  /** A connection that was upgraded has left the pool, and may still carry input after the end of its output. */
  #owns(socket: Duplex): boolean {
    const owned: (Duplex | undefined)[] = [...Object.values(this.sockets), ...Object.values(this.freeSockets)].flat();
    return owned.includes(socket);
  }
}
