// Reads the request of a unary call whole, within the limits on its size, on memory and on a slow sender.
import type { ServerHttp2Stream } from 'node:http2';
import type { Reservation } from '../buffer-budget.ts';
import type { BodyLimits } from '../http/body.ts';
import { NO_BYTES } from '../sockets.ts';
import { canDecompress, PREFIX_BYTES, unframe } from './frames.ts';
import { GrpcError, Status } from './message.ts';
import { isOpen } from './respond.ts';

export function notSent(code: number, cause: string): GrpcError {
  return new GrpcError(code, `${cause}; the write was not sent`);
}

/** Resolves to the call's one frame. */
export function readFrame(caller: ServerHttp2Stream, limits: BodyLimits, reservation: Reservation): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let held: Buffer = NO_BYTES;
    let bytes = 0;
    const expected = (): number => (bytes < PREFIX_BYTES ? PREFIX_BYTES : PREFIX_BYTES + held.readUInt32BE(1));
    const finish = (error?: GrpcError): void => {
      clearTimeout(timer);
      caller.off('data', onData).off('end', onEnd).off('close', onEnd);
      if (error) reject(error);
      else resolve(held.subarray(0, bytes));
    };
    const timer = setTimeout(() => {
      const seconds = limits.readTimeoutMs / 1000;
      finish(notSent(Status.DEADLINE_EXCEEDED, `the message did not arrive within ${seconds} s (--read-timeout)`));
    }, limits.readTimeoutMs);
    const onData = (chunk: Buffer): void => {
      if (!reservation.take(chunk.length)) return finish(noRoom());
      // Memory follows what has come, not what the prefix announces. A copy also frees the packet around a chunk.
      const needed = bytes + chunk.length;
      if (needed > held.length) held = Buffer.concat([held], Math.max(needed, Math.min(2 * needed, expected())));
      bytes += chunk.copy(held, bytes);
      if (expected() - PREFIX_BYTES > limits.maxBodyBytes) finish(tooLarge(limits));
      else if (bytes > expected()) finish(notSent(Status.INTERNAL, 'a unary call has more than one message'));
    };
    const onEnd = (): void => {
      if (!isOpen(caller)) finish(notSent(Status.CANCELLED, 'the caller hung up'));
      else if (bytes === expected()) finish();
      else finish(notSent(Status.INTERNAL, `the message is truncated: ${bytes} of ${expected()} bytes came`));
    };
    caller.on('data', onData).on('end', onEnd).on('close', onEnd);
  });
}

export function readMessage(
  framed: Buffer,
  encoding: string | undefined,
  limits: BodyLimits,
  reservation: Reservation,
): Buffer {
  if (framed[0] === 1 && !canDecompress(encoding))
    throw notSent(Status.UNIMPLEMENTED, 'the message is compressed with neither gzip nor deflate');
  let message: Buffer;
  try {
    message = unframe(framed, encoding, limits.maxBodyBytes);
  } catch (error) {
    if (error instanceof RangeError) throw tooLarge(limits);
    throw notSent(Status.INTERNAL, `the message cannot be decompressed (${(error as Error).message})`);
  }
  if (framed[0] === 1 && !reservation.take(message.length)) throw noRoom();
  return message;
}

function tooLarge({ maxBodyBytes }: BodyLimits): GrpcError {
  return notSent(Status.RESOURCE_EXHAUSTED, `the message is larger than ${maxBodyBytes} bytes (--max-body)`);
}

function noRoom(): GrpcError {
  return notSent(Status.RESOURCE_EXHAUSTED, 'too many large writes are in memory (--max-buffered)');
}
