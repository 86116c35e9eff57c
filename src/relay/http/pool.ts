// Keep-alive connections to one upstream. Node's own Agent finds a request's pool by copying and hashing its options,
// which took a twelfth of the time of a pass-through, and it hands out connections that the upstream has half-closed.
import { Agent, type ClientRequest } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { readBeforeFailingWrites } from '../../node-workarounds/early-reply.ts';

const MAX_IDLE = 64;

export class Pool extends Agent {
  readonly #dial: () => Duplex;
  readonly #maxConnections: number;
  readonly #open = new Set<Duplex>();
  readonly #idle: Duplex[] = [];
  readonly #waiting: ClientRequest[] = [];

  /** Past `maxConnections`, requests wait for a connection. */
  constructor(dial: () => Duplex, maxConnections = Number.POSITIVE_INFINITY) {
    super({ keepAlive: true });
    this.#dial = dial;
    this.#maxConnections = maxConnections;
  }

  get waiting(): number {
    return this.#waiting.length;
  }

  /** Node calls this for each request that names this agent. */
  addRequest(request: ClientRequest): void {
    let socket = this.#idle.pop();
    while (socket?.destroyed) socket = this.#idle.pop();
    socket ??= this.#open.size < this.#maxConnections ? this.#connect() : undefined;
    if (socket) request.onSocket(socket as Socket);
    else this.#waiting.push(request);
  }

  /** Fails a request that still waits for a connection. Node would keep it, and report its end only once it had one. */
  withdraw(request: ClientRequest, error: Error): void {
    const at = this.#waiting.indexOf(request);
    if (at < 0) return;
    this.#waiting.splice(at, 1);
    request.destroy(error).onSocket(undefined as unknown as Socket);
  }

  #connect(): Duplex {
    // Node writes headers that include Expect in the socket's default encoding. We hold one character for each byte.
    const socket = this.#dial().setDefaultEncoding('latin1');
    readBeforeFailingWrites(socket);
    const serveNext = (): void => {
      const next = this.#waiting.shift();
      if (next) this.addRequest(next);
    };
    const forget = (): void => {
      const at = this.#idle.indexOf(socket);
      if (at >= 0) this.#idle.splice(at, 1);
      if (this.#open.delete(socket)) serveNext();
    };
    const onFree = (): void => {
      if (!socket.writable || !socket.readable || this.#idle.length >= MAX_IDLE) return void socket.destroy();
      this.#idle.push(socket);
      serveNext();
    };
    const onEnd = (): void => {
      if (this.#idle.includes(socket)) socket.destroy();
    };
    this.#open.add(socket);
    // An idle connection has no request to report an error to. One that was upgraded leaves the pool by `agentRemove`.
    socket.on('error', () => undefined);
    return socket.on('free', onFree).on('end', onEnd).on('close', forget).on('agentRemove', forget);
  }
}
