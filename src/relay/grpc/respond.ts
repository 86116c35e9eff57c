// Writes the parts of a reply to a caller, who may have gone at any moment.
import type { ServerHttp2Stream, ServerStreamResponseOptions } from 'node:http2';
import { frame } from './frames.ts';
import { type GrpcReply, type Metadata, statusTrailers } from './message.ts';

const GRPC_HEADERS: Metadata = { ':status': '200', 'content-type': 'application/grpc' };
const OPENING = { waitForTrailers: true, sendDate: false } as ServerStreamResponseOptions;
const CLOSING = { endStream: true, sendDate: false } as ServerStreamResponseOptions;

export function isOpen(stream: { readonly closed: boolean; readonly destroyed: boolean }): boolean {
  return !stream.closed && !stream.destroyed;
}

export function sendHeaders(caller: ServerHttp2Stream, headers: Metadata): void {
  // Without a listener, Node would end a stream that is being reset as if all were well.
  if (isOpen(caller))
    destroyOnThrow(caller, () => caller.on('wantTrailers', () => undefined).respond(headers, OPENING));
}

/** Ends the reply. Before any headers, the trailers stand for them too. */
export function sendTrailers(caller: ServerHttp2Stream, trailers: Metadata): void {
  if (!isOpen(caller)) return;
  const finish = (send: () => void): void => {
    destroyOnThrow(caller, send);
    // A caller that is still sending is told to stop, once the reply has left.
    if (!caller.readableEnded) setImmediate(() => caller.resume().close());
  };
  if (!caller.headersSent) finish(() => caller.respond(trailers, CLOSING));
  else caller.once('wantTrailers', () => finish(() => caller.sendTrailers(trailers))).end();
}

export function respond(caller: ServerHttp2Stream, reply: GrpcReply): void {
  if (!caller.headersSent && (reply.headers || reply.message))
    sendHeaders(caller, { ...GRPC_HEADERS, ...reply.headers });
  if (reply.message && isOpen(caller)) caller.write(frame(reply.message));
  sendTrailers(caller, caller.headersSent ? statusTrailers(reply) : { ...GRPC_HEADERS, ...statusTrailers(reply) });
}

/** Node throws on some metadata that it received without complaint. That must end one stream, not the process. */
function destroyOnThrow(caller: ServerHttp2Stream, send: () => void): void {
  try {
    send();
  } catch (error) {
    caller.destroy(error as Error);
  }
}
