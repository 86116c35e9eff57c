// Passes one call and its reply through as streams, with back-pressure both ways.
import { constants, type Http2Stream, type ServerHttp2Stream } from 'node:http2';
import { collectRelayedBuffers } from '../../node-workarounds/force-gc.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import type { BufferBudget, Reservation } from '../buffer-budget.ts';
import { bufferedIn } from '../transit.ts';
import { FrameScanner, MAX_REPLY_BYTES, unframe } from './frames.ts';
import type { Outgoing } from './upstream-session.ts';
import { errorReply, exactMetadata, firstValue, type Metadata, Status, statusCode } from './message.ts';
import { isOpen, respond, sendHeaders, sendTrailers } from './respond.ts';
import type { GrpcWatcher } from './route.ts';

/** A watcher wants a request only for its options. */
const MAX_WATCHED_REQUEST_BYTES = 16 * 1024;

/** Calls `onStatus` once: with the status that the caller was given, or with none if it left first. */
export function forward(
  caller: ServerHttp2Stream,
  metadata: Metadata,
  { stream: upstream, lost }: Outgoing,
  watch: GrpcWatcher | undefined,
  budget: BufferBudget,
  onStatus: (code: number | undefined) => void,
): void {
  let request: Buffer | undefined;
  let trailers: Metadata | undefined;
  let ended = false;
  const end = (code: number | undefined): void => {
    if (!ended) onStatus(code);
    ended = true;
  };

  const stopMeasuring = budget.transit.add({
    heldBytes: () => bufferedIn(caller) + bufferedIn(upstream),
    cut: () => caller.destroy(new Error('no room')),
  });
  const onRequest = (framed: Buffer): void => {
    request = watchedMessage(framed, metadata, MAX_WATCHED_REQUEST_BYTES) ?? request;
  };
  copy(caller, upstream, watch && new FrameScanner(MAX_WATCHED_REQUEST_BYTES, onRequest));
  // Node also ends the input of a stream that was reset, and that must not pass for a half-close.
  caller.on('end', () => {
    if (isOpen(caller) && !ended && isOpen(upstream)) upstream.end();
  });
  // Node keeps a stream that was reset with no error until all of it is read and written, which might be never.
  const dropRequest = (): void => void caller.removeAllListeners('data').resume();
  caller.on('aborted', dropRequest).on('end', () => {
    if (caller.closed && caller.writableLength > 0) caller.destroy();
  });
  caller.on('close', () => {
    stopMeasuring();
    end(undefined);
    // close() would first end the request, and the upstream would take a cancelled call for a whole one.
    if (upstream.writableEnded && isOpen(upstream)) upstream.close(constants.NGHTTP2_CANCEL);
    else if (!upstream.destroyed) upstream.destroy(upstream.closed ? undefined : new Error('cancelled'));
  });

  upstream.on('response', (joined: object, flags: number, raw: string[]) => {
    const headers = exactMetadata(joined, raw);
    if (flags & constants.NGHTTP2_FLAG_END_STREAM) trailers = headers;
    else sendHeaders(caller, headers);
    if (!watch) return copy(upstream, caller, undefined);
    // A watched message is gathered whole while it passes, at the pace of its reader.
    let gathering: Reservation | undefined;
    const hasRoom = (bytes: number): boolean => (gathering = budget.reserve()).take(bytes);
    const onReply = (framed: Buffer): void => {
      gathering?.release();
      const message = watchedMessage(framed, headers, MAX_REPLY_BYTES);
      if (message) unlessThrown(() => watch(message, request));
    };
    upstream.on('close', () => gathering?.release());
    copy(upstream, caller, new FrameScanner(MAX_REPLY_BYTES, onReply, hasRoom));
  });
  upstream.on('trailers', (joined: object, _flags: number, raw: string[]) => (trailers = exactMetadata(joined, raw)));

  const finish = (): void => {
    if (ended) return;
    dropRequest();
    const failure = trailers ? undefined : lost();
    if (failure) {
      end(failure.code);
      respond(caller, errorReply(failure));
    } else if (trailers || (caller.headersSent && !upstream.rstCode)) {
      end(statusCode(trailers));
      sendTrailers(caller, trailers ?? {});
    } else {
      end(upstream.rstCode === constants.NGHTTP2_CANCEL ? Status.CANCELLED : Status.INTERNAL);
      caller.close(upstream.rstCode);
    }
  };
  upstream.on('end', finish).on('close', () => {
    // What came before the trailers was dropped with the stream, so they must not vouch for it.
    if (upstream.readableLength > 0) trailers = undefined;
    finish();
  });
}

function copy(from: Http2Stream, to: Http2Stream, scanner: FrameScanner | undefined): void {
  from.on('data', (chunk: Buffer) => {
    collectRelayedBuffers(chunk);
    scanner?.push(chunk);
    if (!isOpen(to) || to.writableEnded) return;
    const hasRoom = to.write(chunk);
    if (hasRoom) return;
    from.pause();
    to.once('drain', () => from.resume());
  });
}

/** Undefined for a message that the watcher cannot read. That one is passed on all the same. */
function watchedMessage(framed: Buffer, headers: Metadata, maxBytes: number): Buffer | undefined {
  return unlessThrown(() => unframe(framed, firstValue(headers, 'grpc-encoding'), maxBytes));
}
