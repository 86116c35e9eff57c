// Keep-alive connections to one upstream: Node's Agent, with only its documented hooks replaced.
import { Agent } from 'node:http';
import type { Duplex } from 'node:stream';
import { readBeforeFailingWrites } from '../../node-workarounds/early-reply.ts';

const MAX_IDLE = 64;

export class Pool extends Agent {
  readonly #dial: () => Duplex;

  /** Past `maxConnections`, requests wait for a connection. */
  constructor(dial: () => Duplex, maxConnections = Number.POSITIVE_INFINITY) {
    super({ keepAlive: true, maxSockets: maxConnections, maxFreeSockets: MAX_IDLE });
    this.#dial = dial;
  }

  get waiting(): number {
    return Object.values(this.requests).reduce((count, queue) => count + (queue?.length ?? 0), 0);
  }

  override createConnection(): Duplex {
    // Node writes headers that include Expect in the socket's default encoding. We hold one character for each byte.
    const socket = this.#dial().setDefaultEncoding('latin1');
    readBeforeFailingWrites(socket);
    // The Agent calls `ref` when it reuses a connection, and one over ssh has no such method.
    if (!('ref' in socket)) Object.assign(socket, { ref: () => socket });
    // An idle connection has no request to report an error to.
    socket.on('error', () => undefined);
    // Our connections may be half-open, and the Agent would hand out an idle one that the upstream has closed.
    return socket.once('end', () => {
      if (this.#isIdle(socket)) socket.destroy();
    });
  }

  // The Agent's own version calls methods of net.Socket, which a connection over ssh does not have.
  override keepSocketAlive(socket: Duplex): boolean {
    return socket.readable;
  }

  #isIdle(socket: Duplex): boolean {
    return Object.values(this.freeSockets).some((idle) => idle?.some((each) => each === socket));
  }
}
