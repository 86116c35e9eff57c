// A request that may turn its connection into a raw stream: attach, exec, websockets, h2c.
// Bytes that follow the request are held until the upstream has switched. If it refuses instead, they would be
// further requests that no front has seen.
import type { ClientRequest, IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { detachParser, hideEndFromServer } from '../../node-workarounds/detach-parser.ts';
import { collectRelayedBuffers } from '../../node-workarounds/force-gc.ts';
import { catching } from '../faults.ts';
import { NO_BYTES, splice } from '../sockets.ts';
import { pipeWithTrailers } from './forward.ts';
import { FRAMING, type HttpReply, headerPairs, type RawHeaders, withoutHeaders } from './message.ts';

const REFRAMED: ReadonlySet<string> = new Set([...FRAMING].filter((name) => name !== 'content-length'));

export interface TunnelEvents {
  readonly onStatus: (status: number) => void;
  readonly onFailure: (error: Error) => HttpReply;
  /** The relay's own code threw. */
  readonly onFault: (error: unknown) => void;
}

/** `early` is given if Node has let go of the socket, and holds the bytes that came with the headers. */
export function tunnel(
  incoming: IncomingMessage,
  client: Socket,
  early: Buffer | undefined,
  outgoing: ClientRequest,
  events: TunnelEvents,
): void {
  let answered = false;
  // Sends the headers now: the client may want the upstream's answer to them before it sends a body.
  outgoing.write(NO_BYTES);
  const sent = early ? sendReleasedBody(incoming, client, early, outgoing) : sendParsedBody(incoming, client, outgoing);
  const writeHead = (status: number, message: string | undefined, headers: RawHeaders): void => {
    const lines = headerPairs(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    client.write(`HTTP/1.1 ${status} ${message ?? ''}\r\n${lines.join('')}\r\n`, 'latin1');
    if (status === 100) return;
    answered = true;
    events.onStatus(status);
  };
  const closeWhenFlushed = (): void => void client.end(() => client.destroy());

  client.once('close', () => outgoing.destroy());
  outgoing.on('continue', () => writeHead(100, 'Continue', []));
  const onError = (error: Error): void => {
    if (answered || client.destroyed) return;
    const { status, statusMessage, headers, body } = events.onFailure(error);
    writeHead(status, statusMessage, [...headers, 'Content-Length', String(body.length), 'Connection', 'close']);
    client.write(body);
    closeWhenFlushed();
  };
  const onUpgrade = (reply: IncomingMessage, upstream: Socket, first: Buffer): void => {
    writeHead(reply.statusCode ?? 101, reply.statusMessage, reply.rawHeaders);
    client.write(first);
    upstream.on('error', () => undefined);
    sent.then(() => (client.destroyed ? upstream.destroy() : splice(client, upstream))).catch(events.onFault);
  };
  const onResponse = (reply: IncomingMessage): void => {
    const { statusCode: status = 502, statusMessage, rawHeaders, headers, socket: upstream } = reply;
    // A reply that only the end of the connection can end leaves no room for a second request.
    const raw =
      status === 200 && incoming.method !== 'HEAD' && !headers['content-length'] && !headers['transfer-encoding'];
    writeHead(
      status,
      statusMessage,
      raw ? rawHeaders : [...withoutHeaders(rawHeaders, REFRAMED), 'Connection', 'close'],
    );
    reply
      .on('error', closeWhenFlushed)
      .on('end', closeWhenFlushed)
      .on('data', collectRelayedBuffers)
      .pipe(client, { end: false });
    sent
      .then(() => (raw ? client.on('data', collectRelayedBuffers).pipe(upstream) : client.resume()))
      .catch(events.onFault);
    // The body itself can be the input, and then it ends with the connection instead of a last chunk.
    if (raw && !incoming.complete) client.once('end', () => setImmediate(() => upstream.end()));
  };
  outgoing.on('error', catching(onError, events.onFault));
  outgoing.on('upgrade', catching(onUpgrade, events.onFault));
  outgoing.on('response', catching(onResponse, events.onFault));
}

/** The body of an upgrade comes decoded on the request from Node 26, and raw on the socket before that. */
async function sendReleasedBody(
  incoming: IncomingMessage,
  client: Socket,
  early: Buffer,
  outgoing: ClientRequest,
): Promise<void> {
  let remaining = Number(incoming.headers['content-length'] ?? 0);
  const send = async (source: NodeJS.ReadableStream & { iterator: Socket['iterator'] }): Promise<void> => {
    for await (const chunk of source.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      const body = chunk.subarray(0, remaining);
      remaining -= body.length;
      collectRelayedBuffers(body);
      if (body.length < chunk.length) client.unshift(chunk.subarray(body.length));
      if (!outgoing.write(body)) await new Promise((resolve) => outgoing.once('drain', resolve));
      if (remaining === 0) return;
    }
  };
  if (early.length > 0) client.unshift(early);
  try {
    if (remaining > 0) await send(incoming);
    if (remaining > 0) await send(client);
    if (remaining > 0) throw new Error('the body ended early');
    outgoing.end();
  } catch {
    client.destroy();
  }
}

/** Lets Node's parser deliver the body, then takes the socket from it. */
function sendParsedBody(incoming: IncomingMessage, client: Socket, outgoing: ClientRequest): Promise<void> {
  hideEndFromServer(client);
  pipeWithTrailers(incoming, outgoing);
  return new Promise((resolve) => {
    incoming.once('end', () => {
      detachParser(client);
      resolve();
    });
  });
}
