// Charges one connection's request headers to the budget: those still arriving, in service, pipelined or upgraded.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { afterEachParse } from '../../node-workarounds/parser-reads.ts';
import { type BufferBudget, HEADER_STRING_BYTES, headerBytes, headerCharge } from '../buffer-budget.ts';

/** The objects that Node makes for a request, which add up in a pipeline. */
const REQUEST_BYTES = 1024;

export interface HeaderBudget {
  /** For a request whose headers are whole. False, after `onNoRoom`, if it must not be served. */
  readonly admit: (incoming: IncomingMessage, response?: ServerResponse) => boolean;
}

export function chargeHeaders(socket: Socket, budget: BufferBudget, onNoRoom: () => void): HeaderBudget {
  // It never shrinks, since Node's parser keeps its copy of a long header for as long as the connection lasts.
  const reservation = budget.reserve({ lasting: true });
  /** Of the requests that have not been answered. */
  let openBytes = 0;
  /** The request whose body is being read. While there is none, whatever arrives is headers. */
  let reading: IncomingMessage | undefined;
  /** How many bytes the connection had read when those headers began. */
  let start = 0;
  const hold = (bytes: number): boolean => {
    const hasRoom = reservation.growTo(headerCharge(bytes));
    if (!hasRoom) onNoRoom();
    return hasRoom;
  };

  socket.on('close', () => reservation.release());
  afterEachParse(socket, (strings) => {
    if (socket.destroyed) return;
    if (reading) {
      start = socket.bytesRead;
      if (reading.complete) reading = undefined;
    } else {
      hold(openBytes + socket.bytesRead - start + strings * HEADER_STRING_BYTES);
    }
  });
  const admit: HeaderBudget['admit'] = (incoming, response) => {
    const bytes = REQUEST_BYTES + (incoming.url?.length ?? 0) + headerBytes(incoming.rawHeaders);
    reading = incoming;
    openBytes += bytes;
    response?.on('finish', () => (openBytes -= bytes));
    return hold(openBytes);
  };
  return { admit };
}
