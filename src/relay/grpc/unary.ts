// Sends a call that a front took over, once, and reads the reply whole.
import { constants } from 'node:http2';
import { FrameScanner, MAX_REPLY_BYTES, PREFIX_BYTES, unframe } from './frames.ts';
import type { Outgoing } from './link.ts';
import {
  exactMetadata,
  firstValue,
  GrpcError,
  type GrpcReply,
  type Metadata,
  Status,
  statusCode,
  statusDetails,
  withoutMetadata,
} from './message.ts';

/** The relay writes these anew. */
const REWRITTEN = /^(grpc-status|grpc-message|content-length)$/;

/** Rejects with a GrpcError if no status comes. */
export function sendUnary({ stream, lost }: Outgoing, framed: Buffer, signal?: AbortSignal): Promise<GrpcReply> {
  return new Promise((resolve, reject) => {
    let headers: Metadata | undefined;
    let trailers: Metadata | undefined;
    let replyFrame: Buffer | undefined;
    let bytes = 0;
    const scanner = new FrameScanner(MAX_REPLY_BYTES, (whole) => (replyFrame ??= whole));
    const doubt = (code: number, cause: string): GrpcError =>
      new GrpcError(code, `${cause}; the call may or may not have been applied`);
    const giveUp = (code: number, cause: string): void => {
      reject(doubt(code, cause));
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
        return reject(lost() ?? doubt(Status.UNAVAILABLE, cause));
      }
      if (code === Status.OK && bytes > 0 && !replyFrame)
        return reject(doubt(Status.INTERNAL, "the upstream's reply is truncated"));
      try {
        const message = replyFrame && unframe(replyFrame, firstValue(headers, 'grpc-encoding'), MAX_REPLY_BYTES);
        const kept = (all: Metadata): Metadata => withoutMetadata(all, (name) => REWRITTEN.test(name));
        const details = statusDetails(trailers);
        resolve({ code, details, message, headers: headers && kept(headers), trailers: kept(trailers) });
      } catch {
        reject(doubt(Status.INTERNAL, "the upstream's reply cannot be decompressed"));
      }
    };
    stream.on('response', (joined: object, flags: number, raw: string[]) => {
      if (flags & constants.NGHTTP2_FLAG_END_STREAM) trailers = exactMetadata(joined, raw);
      else headers = exactMetadata(joined, raw);
    });
    stream.on('trailers', (joined: object, _flags: number, raw: string[]) => (trailers = exactMetadata(joined, raw)));
    stream.on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= PREFIX_BYTES + MAX_REPLY_BYTES) scanner.push(chunk);
      else giveUp(Status.RESOURCE_EXHAUSTED, `the upstream's reply is larger than ${MAX_REPLY_BYTES} bytes`);
    });
    stream.on('end', finish).on('close', finish).end(framed);
    signal?.addEventListener('abort', onAbort);
  });
}
