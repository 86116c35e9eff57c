// Passes one request and its reply through as streams, with back-pressure both ways.
import type { ClientRequest, IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { collectRelayedBuffers } from '../../node-workarounds/force-gc.ts';
import { catching } from '../faults.ts';
import { NO_BYTES } from '../sockets.ts';
import { UNASKED_SWITCH } from './client.ts';
import { HOP_BY_HOP, headerPairs, type ReplyHead, withoutHeaders } from './message.ts';
import type { PassRoute, WatchRoute } from './route.ts';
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
  route: PassRoute | WatchRoute,
  { onFailure, onFault, onWatcherFault }: ForwardEvents,
): void {
  const { socket } = incoming;
  let reply: IncomingMessage | undefined;

  // The upstream sees the end of input as it would directly. Go takes it as a hang-up, and ends a stream.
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

  const onHead = (head: IncomingMessage): void => {
    reply = head;
    const { statusCode: status = 502, statusMessage, rawHeaders: headers } = head;
    const watcher = route.mode === 'watch' ? startWatcher(route, head, onWatcherFault) : undefined;
    relayReply(response, { status, statusMessage, headers }, head, watcher, onFault);
  };
  awaitReplyHead(incoming, response, outgoing, { onHead: catching(onHead, onFault), onFailure });
  sendBody(incoming, outgoing);
}

/** Relays a `100 Continue`, and then calls one of the two listeners. */
export function awaitReplyHead(
  incoming: IncomingMessage,
  response: ServerResponse,
  outgoing: ClientRequest,
  { onHead, onFailure }: { onHead: (reply: IncomingMessage) => void; onFailure: (error: Error) => void },
): void {
  let answered = false;
  outgoing.on('error', (error) => {
    if (!answered) onFailure(error);
  });
  outgoing.on('upgrade', (_head, upstream: Socket) => {
    upstream.destroy();
    onFailure(new Error(UNASKED_SWITCH));
  });
  outgoing.on('continue', () => {
    // An HTTP/1.0 client would take this for the final reply.
    if (incoming.httpVersion === '1.1') response.writeContinue();
  });
  outgoing.on('response', (reply: IncomingMessage) => {
    const { statusCode: status = 0 } = reply;
    answered = true;
    if (status >= 200) onHead(reply);
    else onFailure(new Error(`its reply has the status ${status}`));
  });
}

export function sendBody(incoming: IncomingMessage, outgoing: ClientRequest): void {
  if (incoming.headers['transfer-encoding'] === undefined && !Number(incoming.headers['content-length'])) {
    outgoing.end();
  } else {
    // Sends the headers now: the caller may want the upstream's answer to them before it sends the body.
    outgoing.write(NO_BYTES);
    pipeWithTrailers(incoming, outgoing);
  }
}

/** Gives the caller `head`, and then the body and trailers of `reply`. */
export function relayReply(
  response: ServerResponse,
  head: ReplyHead,
  reply: IncomingMessage,
  watcher: Watcher | undefined,
  onFault: (error: unknown) => void,
): void {
  const incoming = response.req;
  const { socket } = incoming;
  // Closing without the end of the body is how the caller learns that the upstream died in the middle of it.
  reply.on('error', () => {
    if (!response.writableEnded) socket.end(() => socket.destroy());
  });
  const headers = sendableHeaders(withoutHeaders(head.headers, NOT_RELAYED), isRelayedInChunks(incoming, reply));
  response.writeHead(head.status, sendableReason(head.statusMessage), headers);
  // By then the parser has been through the packet that held the headers, and most replies are whole.
  process.nextTick(catching(relayBody, onFault), reply, response, watcher);
}

function isRelayedInChunks(incoming: IncomingMessage, { statusCode, headers }: IncomingMessage): boolean {
  const hasBody = incoming.method !== 'HEAD' && statusCode !== 204 && statusCode !== 304;
  return hasBody && incoming.httpVersion === '1.1' && headers['content-length'] === undefined;
}

/** A watcher that has thrown has missed part of the reply, so it is shown no more of it. */
function startWatcher(
  route: WatchRoute,
  reply: IncomingMessage,
  onFault: (error: unknown) => void,
): Watcher | undefined {
  let watcher: Watcher | undefined;
  const stop = (error: unknown): void => {
    watcher = undefined;
    onFault(error);
  };
  try {
    watcher = route.watch(reply);
  } catch (error) {
    stop(error);
  }
  return watcher && catching((chunk: Buffer) => watcher?.(chunk), stop);
}

function relayBody(reply: IncomingMessage, response: ServerResponse, watcher?: Watcher): void {
  if (reply.complete && reply.rawTrailers.length === 0 && reply.readableLength <= reply.readableHighWaterMark) {
    const body = reply.pause().read() as Buffer | null;
    reply.resume();
    response.end(body ?? undefined);
    if (body) watcher?.(body);
    return;
  }
  if (watcher) reply.on('data', watcher);
  // Sends the headers at once: `docker run` waits for those of /wait before it starts the container.
  response.write(NO_BYTES);
  pipeWithTrailers(reply, response);
}

export function pipeWithTrailers(from: IncomingMessage, to: ServerResponse | ClientRequest): void {
  from.on('data', collectRelayedBuffers).pipe(to, { end: false });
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
