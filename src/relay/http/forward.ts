// Passes one request and its reply through as streams, with back-pressure both ways.
import type { ClientRequest, IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { catching } from '../faults.ts';
import { NO_BYTES } from '../sockets.ts';
import { sweepBehind } from '../sweep.ts';
import { UNASKED_SWITCH } from './client.ts';
import { HOP_BY_HOP, headerPairs, withoutHeaders } from './message.ts';
import type { Route } from './route.ts';
import { sendableHeaders, sendableReason } from './sendable.ts';

/** Node frames the reply as this client's version of HTTP allows. */
const NOT_RELAYED: ReadonlySet<string> = new Set([...HOP_BY_HOP, 'transfer-encoding']);

export interface ForwardEvents {
  /** The upstream gave no reply that can be relayed. */
  readonly onFailure: (error: Error) => void;
  /** The relay's own code threw, and the caller has yet to be told. */
  readonly onFault: (error: unknown) => void;
  /** The route's watcher threw. The caller still gets the reply. */
  readonly onWatcherFault: (error: unknown) => void;
}

type Watcher = (chunk: Buffer) => void;

export function forward(
  incoming: IncomingMessage,
  response: ServerResponse,
  outgoing: ClientRequest,
  route: Route,
  { onFailure, onFault, onWatcherFault }: ForwardEvents,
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
  outgoing.on('upgrade', (_head, upstream: Socket) => {
    upstream.destroy();
    onFailure(new Error(UNASKED_SWITCH));
  });
  outgoing.on('continue', () => {
    // An HTTP/1.0 client would take this for the final reply.
    if (incoming.httpVersion === '1.1') response.writeContinue();
  });
  const onResponse = (head: IncomingMessage): void => {
    const { statusCode: status = 0 } = head;
    reply = head;
    if (status < 200) return onFailure(new Error(`its reply has the status ${status}`));
    // Closing without the end of the body is how the caller learns that the upstream died in the middle of it.
    head.on('error', () => {
      if (!response.writableEnded) socket.end(() => socket.destroy());
    });
    const watch = startWatcher(route, head, onWatcherFault);
    const headers = sendableHeaders(withoutHeaders(head.rawHeaders, NOT_RELAYED), isRelayedInChunks(incoming, head));
    response.writeHead(status, sendableReason(head.statusMessage), headers);
    // By then the parser has been through the packet that held the headers, and most replies are whole.
    process.nextTick(catching(relayBody, onFault), head, response, watch);
  };
  outgoing.on('response', catching(onResponse, onFault));

  if (incoming.headers['transfer-encoding'] === undefined && !Number(incoming.headers['content-length'])) {
    outgoing.end();
  } else {
    outgoing.write(NO_BYTES);
    pipeWithTrailers(incoming, outgoing);
  }
}

function isRelayedInChunks(incoming: IncomingMessage, { statusCode, headers }: IncomingMessage): boolean {
  const hasBody = incoming.method !== 'HEAD' && statusCode !== 204 && statusCode !== 304;
  return hasBody && incoming.httpVersion === '1.1' && headers['content-length'] === undefined;
}

/** A watcher that has thrown has missed part of the reply, so it is shown no more of it. */
function startWatcher(route: Route, reply: IncomingMessage, onFault: (error: unknown) => void): Watcher | undefined {
  let watcher: Watcher | undefined;
  const stop = (error: unknown): void => {
    watcher = undefined;
    onFault(error);
  };
  try {
    watcher = route.watch?.(reply);
  } catch (error) {
    stop(error);
  }
  return watcher && catching((chunk: Buffer) => watcher?.(chunk), stop);
}

function relayBody(reply: IncomingMessage, response: ServerResponse, watch?: Watcher): void {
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
    try {
      if (from.rawTrailers.length > 0) to.addTrailers(headerPairs(from.rawTrailers));
      to.end();
    } catch (error) {
      // A message that has lost its trailers must not pass for a whole one.
      to.destroy(error as Error);
    }
  });
}
