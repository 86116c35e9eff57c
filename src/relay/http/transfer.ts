// One HTTP request that passes through, as the budget measures it.
import type { ClientRequest, IncomingMessage } from 'node:http';
import { bufferedIn, type Transfer } from '../transit.ts';

export class HttpTransfer implements Transfer {
  readonly #incoming: IncomingMessage;
  readonly #keptBytes: (() => number) | undefined;
  #outgoing: ClientRequest | undefined;
  #reply: IncomingMessage | undefined;

  /** `keptBytes` is what a front holds of the two bodies. */
  constructor(incoming: IncomingMessage, keptBytes?: () => number) {
    this.#incoming = incoming;
    this.#keptBytes = keptBytes;
  }

  /** Counts the upstream's side too. */
  through(outgoing: ClientRequest): ClientRequest {
    this.#outgoing = outgoing;
    return outgoing.on('response', (reply: IncomingMessage) => (this.#reply = reply));
  }

  heldBytes(): number {
    const caller = bufferedIn(this.#incoming) + bufferedIn(this.#incoming.socket);
    // What a request has yet to write includes its socket's part.
    const upstream = bufferedIn(this.#outgoing) + (this.#outgoing?.socket?.readableLength ?? 0);
    return caller + upstream + bufferedIn(this.#reply) + (this.#keptBytes?.() ?? 0);
  }

  cut(): void {
    this.#incoming.socket?.destroy();
    this.#outgoing?.destroy();
  }
}
