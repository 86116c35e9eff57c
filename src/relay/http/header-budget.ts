// Charges one connection's request headers to the budget: those still arriving, in service, pipelined or upgraded.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { afterEachParse } from '../../node-workarounds/parser-reads.ts';
import {
  type BufferBudget,
  HEADER_STRING_BYTES,
  headerBytes,
  headerCharge,
  type Reservation,
} from '../buffer-budget.ts';

/** The objects that Node makes for a request, which add up in a pipeline. */
const REQUEST_BYTES = 1024;

export class HeaderBudget {
  readonly #socket: Socket;
  /** It never shrinks, since Node's parser keeps its copy of a long header for as long as the connection lasts. */
  readonly #reservation: Reservation;
  readonly #onNoRoom: () => void;
  /** Of the requests that have not been answered. */
  #openBytes = 0;
  /** The request whose body is being read. While there is none, whatever arrives is headers. */
  #reading: IncomingMessage | undefined;
  /** How many bytes the connection had read when those headers began. */
  #start = 0;

  constructor(socket: Socket, budget: BufferBudget, onNoRoom: () => void) {
    this.#socket = socket;
    this.#reservation = budget.reserve({ lasting: true });
    this.#onNoRoom = onNoRoom;
    socket.on('close', () => this.#reservation.release());
    afterEachParse(socket, (strings) => this.#afterParse(strings));
  }

  /** For a request whose headers are whole. False, after `onNoRoom`, if it must not be served. */
  admit(incoming: IncomingMessage, response?: ServerResponse): boolean {
    const bytes = REQUEST_BYTES + (incoming.url?.length ?? 0) + headerBytes(incoming.rawHeaders);
    this.#reading = incoming;
    this.#openBytes += bytes;
    response?.on('finish', () => (this.#openBytes -= bytes));
    return this.#hold(this.#openBytes);
  }

  #afterParse(strings: number): void {
    if (this.#socket.destroyed) return;
    if (this.#reading) {
      this.#start = this.#socket.bytesRead;
      if (this.#reading.complete) this.#reading = undefined;
    } else {
      this.#hold(this.#openBytes + this.#socket.bytesRead - this.#start + strings * HEADER_STRING_BYTES);
    }
  }

  #hold(bytes: number): boolean {
    const hasRoom = this.#reservation.growTo(headerCharge(bytes));
    if (!hasRoom) this.#onNoRoom();
    return hasRoom;
  }
}
