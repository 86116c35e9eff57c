// A unary call that a front handles itself: its request, its deadline, its caller's hang-up, and its sends.
import { constants, type ServerHttp2Stream } from 'node:http2';
import type { Context } from '@opentelemetry/api';
import type { BufferBudget, Reservation } from '../buffer-budget.ts';
import type { BodyLimits } from '../http/body.ts';
import type { GrpcObserver } from '../observer.ts';
import type { Upstream } from '../upstream.ts';
import { notSent, readFrame, readMessage } from './body.ts';
import { FrameScanner, frame, MAX_REPLY_BYTES, PREFIX_BYTES, unframe } from './frames.ts';
import type { UpstreamSession, Outgoing } from './upstream-session.ts';
import {
  exactMetadata,
  firstValue,
  type GrpcCall,
  GrpcError,
  type GrpcReply,
  type Metadata,
  Status,
  statusCode,
  statusDetails,
  timeoutMs,
  withoutMetadata,
} from './message.ts';
import { isOpen } from './respond.ts';
import type { GrpcBufferRoute, SendOptions } from './route.ts';
import { chargingSideReads } from './side-read-budget.ts';

/** The relay writes these trailers anew. */
const REWRITTEN = /^(grpc-status|grpc-message|content-length)$/;

export interface BufferedCallOptions {
  readonly upstream: Upstream;
  readonly upstreamSession: UpstreamSession;
  readonly observer: GrpcObserver;
  readonly limits: BodyLimits;
  readonly budget: BufferBudget;
}

/** Resolves to the front's reply, or to the caller's own frame if the front declines. */
export async function serveBuffered(
  { upstream, upstreamSession, observer, limits, budget }: BufferedCallOptions,
  caller: ServerHttp2Stream,
  call: GrpcCall,
  context: Context,
  { handle }: GrpcBufferRoute,
): Promise<GrpcReply | Buffer> {
  const hangUp = new AbortController();
  const timeout = timeoutMs(call.metadata);
  const deadlineAt = timeout === undefined ? undefined : performance.now() + timeout;
  const late = (): GrpcError => notSent(Status.DEADLINE_EXCEEDED, "the caller's deadline passed");
  const timer = timeout === undefined ? undefined : setTimeout(() => hangUp.abort(late()), timeout);
  const onClose = (): void => hangUp.abort();
  caller.once('close', onClose);
  const reservation = budget.reserve();
  const sideReads = budget.reserve();
  let isAnswered = false;

  const send = async (original: Buffer, options: SendOptions): Promise<GrpcReply> => {
    const leftMs =
      deadlineAt === undefined || options.coalesced ? undefined : Math.ceil(deadlineAt - performance.now());
    if (leftMs !== undefined && leftMs <= 0) throw late();
    if (options.signal?.aborted) throw notSent(Status.DEADLINE_EXCEEDED, 'its turn ran out (--write-timeout)');
    const metadata = withoutMetadata(call.metadata, (name) => /^(content-length|specgate-(policy|keep))$/.test(name));
    const timed =
      deadlineAt === undefined ? metadata : { ...metadata, 'grpc-timeout': leftMs ? `${leftMs}m` : undefined };
    const span = observer.client(call.method, true, upstream.endpoint, options.context);
    try {
      const framed = options.message ? frame(options.message) : original;
      const outgoing = upstreamSession.open(span.inject(timed), false);
      const reply = await sendUnary(outgoing, framed, reservation, options.signal);
      span.end(reply.code);
      return reply;
    } catch (error) {
      span.end((error as GrpcError).code);
      throw error;
    }
  };

  try {
    const framed = await readFrame(caller, limits, reservation);
    const message = readMessage(framed, firstValue(call.metadata, 'grpc-encoding'), limits, reservation);
    const reply = await handle({
      ...call,
      message,
      context: chargingSideReads(context, sideReads),
      hangUp: hangUp.signal,
      send: (options) => send(framed, options),
    });
    isAnswered = true;
    return reply ?? framed;
  } finally {
    clearTimeout(timer);
    caller.off('close', onClose);
    sideReads.release();
    // A reply stays in memory until its caller has read it, and a request that was declined until it has been passed on.
    if (isAnswered && isOpen(caller)) caller.once('close', () => reservation.release());
    else reservation.release();
  }
}

/** Sends one frame, and reads the reply whole. Rejects with a GrpcError if no status comes. */
function sendUnary(
  { stream, lost }: Outgoing,
  framed: Buffer,
  reservation: Reservation,
  signal?: AbortSignal,
): Promise<GrpcReply> {
  return new Promise((resolve, reject) => {
    let headers: Metadata | undefined;
    let trailers: Metadata | undefined;
    let replyFrame: Buffer | undefined;
    let bytes = 0;
    const scanner = new FrameScanner(MAX_REPLY_BYTES, (whole) => (replyFrame ??= whole));
    const outcomeUnknown = (code: number, cause: string): GrpcError =>
      new GrpcError(code, `${cause}; the call may or may not have been applied`);
    const giveUp = (code: number, cause: string): void => {
      reject(outcomeUnknown(code, cause));
      stream.close(constants.NGHTTP2_CANCEL);
    };
    const onAbort = (): void => giveUp(Status.DEADLINE_EXCEEDED, 'the upstream did not answer in time');
    const finish = (): void => {
      signal?.removeEventListener('abort', onAbort);
      const { rstCode } = stream.off('close', finish).off('end', finish);
      // A plain close would wait for the rest of a request that the upstream has answered without reading.
      stream.close(stream.writableFinished ? constants.NGHTTP2_NO_ERROR : constants.NGHTTP2_CANCEL);
      const code = statusCode(trailers);
      if (!trailers || code === undefined) {
        const cause = rstCode
          ? `the upstream reset the stream with code ${rstCode}`
          : `the upstream gave HTTP status ${String((headers ?? trailers)?.[':status'])} and no gRPC status`;
        return reject(lost() ?? outcomeUnknown(Status.UNAVAILABLE, cause));
      }
      if (code === Status.OK && bytes > 0 && !replyFrame)
        return reject(outcomeUnknown(Status.INTERNAL, "the upstream's reply is truncated"));
      try {
        const message = replyFrame && unframe(replyFrame, firstValue(headers, 'grpc-encoding'), MAX_REPLY_BYTES);
        const kept = (all: Metadata): Metadata => withoutMetadata(all, (name) => REWRITTEN.test(name));
        const details = statusDetails(trailers);
        resolve({ code, details, message, headers: headers && kept(headers), trailers: kept(trailers) });
      } catch {
        reject(outcomeUnknown(Status.INTERNAL, "the upstream's reply cannot be decompressed"));
      }
    };
    stream.on('response', (joined: object, flags: number, raw: string[]) => {
      if (flags & constants.NGHTTP2_FLAG_END_STREAM) trailers = exactMetadata(joined, raw);
      else headers = exactMetadata(joined, raw);
    });
    stream.on('trailers', (joined: object, _flags: number, raw: string[]) => (trailers = exactMetadata(joined, raw)));
    stream.on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      reservation.force(chunk.length);
      if (bytes <= PREFIX_BYTES + MAX_REPLY_BYTES) scanner.push(chunk);
      else giveUp(Status.RESOURCE_EXHAUSTED, `the upstream's reply is larger than ${MAX_REPLY_BYTES} bytes`);
    });
    stream.on('end', finish).on('close', finish).end(framed);
    signal?.addEventListener('abort', onAbort);
  });
}
