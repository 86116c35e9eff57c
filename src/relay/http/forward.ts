// Passes one request and its reply through as streams, with back-pressure both ways.
import type { ClientRequest, IncomingMessage, ServerResponse } from 'node:http';
import { NO_BYTES } from '../sockets.ts';
import { sweepBehind } from '../sweep.ts';
import { HOP_BY_HOP, headerPairs, withoutHeaders } from './message.ts';
import type { Route } from './route.ts';

/** Node frames the reply as this client's version of HTTP allows. */
const NOT_RELAYED: ReadonlySet<string> = new Set([...HOP_BY_HOP, 'transfer-encoding']);

export function forward(
  incoming: IncomingMessage,
  response: ServerResponse,
  outgoing: ClientRequest,
  route: Route,
  onFailure: (error: Error) => void,
): void {
  const { socket } = incoming;
  let reply: IncomingMessage | undefined;

  // The upstream sees the end of input as it would directly. Go takes it as the caller's leave, and ends a stream.
  const passHalfClose = (): void => {
    if (!outgoing.writableFinished) outgoing.once('finish', passHalfClose);
    else if (!reply?.complete) outgoing.socket?.end();
  };
  if (socket.readableEnded) passHalfClose();
  else socket.once('end', passHalfClose);
  response.once('close', () => {
    socket.off('end', passHalfClose);
    if (reply?.complete && outgoing.writableEnded) return;
    outgoing.destroy();
    // The upstream answered before the upload ended. The rest is dropped, so that the caller gets to read the answer.
    incoming.unpipe(outgoing).resume();
  });

  outgoing.on('error', (error) => {
    if (!reply) onFailure(error);
  });
  outgoing.on('continue', () => response.writeContinue());
  outgoing.on('response', (head: IncomingMessage) => {
    reply = head;
    // Closing without the end of the body is how the caller learns that the upstream died in the middle of it.
    head.on('error', () => socket.end(() => socket.destroy()));
    const watch = route.watch?.(head);
    response.writeHead(head.statusCode ?? 502, head.statusMessage, withoutHeaders(head.rawHeaders, NOT_RELAYED));
    // By then the parser has been through the packet that held the headers, and most replies are whole.
    process.nextTick(relayBody, head, response, watch);
  });

  if (incoming.headers['transfer-encoding'] === undefined && !Number(incoming.headers['content-length'])) {
    outgoing.end();
  } else {
    outgoing.write(NO_BYTES);
    pipeWithTrailers(incoming, outgoing);
  }
}

function relayBody(reply: IncomingMessage, response: ServerResponse, watch?: (chunk: Buffer) => void): void {
  if (reply.complete && reply.rawTrailers.length === 0 && reply.readableLength <= reply.readableHighWaterMark) {
    const body = reply.pause().read() as Buffer | null;
    reply.resume();
    response.end(body ?? undefined);
    if (body) watch?.(body);
    return;
  }
  if (watch) reply.on('data', watch);
  // Sends the headers at once: `docker run` waits for those of /wait before it starts the container.
  response.write(NO_BYTES);
  pipeWithTrailers(reply, response);
}

export function pipeWithTrailers(from: IncomingMessage, to: ServerResponse | ClientRequest): void {
  from.on('data', sweepBehind).pipe(to, { end: false });
  from.once('end', () => {
    if (from.rawTrailers.length > 0) to.addTrailers(headerPairs(from.rawTrailers));
    to.end();
  });
}
