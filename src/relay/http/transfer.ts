// One HTTP request that is being served, and how the budget measures it.
import type { ClientRequest, IncomingMessage, ServerResponse } from 'node:http';
import type { ServerSpan } from '../observer.ts';
import { bufferedIn, type Transfer } from '../transit.ts';
import type { HttpRequest } from './message.ts';

/** Any request but one that goes through a tunnel. */
export interface Relayed {
  readonly request: HttpRequest;
  readonly incoming: IncomingMessage;
  readonly response: ServerResponse;
  readonly span: ServerSpan;
  readonly transfer: HttpTransfer;
}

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
