// Reads a request's body whole, within the limits on its size, on memory and on a slow sender.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Reservation } from '../buffer-budget.ts';
import { HttpError } from './message.ts';

const MAX_CHUNKS = 1024;
const SMALL_CHUNK_BYTES = 1024;

export interface BodyLimits {
  readonly maxBodyBytes: number;
  /** How long a sender may take over the headers of any request, and over a body that we hold. */
  readonly readTimeoutMs: number;
}

function tooLarge({ maxBodyBytes }: BodyLimits): HttpError {
  return new HttpError(413, `the body is larger than ${maxBodyBytes} bytes (--max-body); the write was not sent`);
}

function noRoom(): HttpError {
  return new HttpError(503, 'too many large writes are in memory (--max-buffered); the write was not sent');
}

export function expectsContinue({ headers, httpVersion }: IncomingMessage): boolean {
  return httpVersion === '1.1' && /^100-continue$/i.test(headers.expect ?? '');
}

export function readBody(
  incoming: IncomingMessage,
  response: ServerResponse,
  limits: BodyLimits,
  reservation: Reservation,
): Promise<Buffer> {
  if (Number(incoming.headers['content-length']) > limits.maxBodyBytes) return Promise.reject(tooLarge(limits));
  if (expectsContinue(incoming)) response.writeContinue();
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const refuse = (error: HttpError): void => {
      clearTimeout(timer);
      chunks.length = 0;
      incoming.off('data', onData);
      reject(error);
    };
    const timer = setTimeout(() => {
      const seconds = limits.readTimeoutMs / 1000;
      refuse(
        new HttpError(408, `the body did not arrive within ${seconds} s (--read-timeout); the write was not sent`),
      );
    }, limits.readTimeoutMs);
    const onData = (chunk: Buffer): void => {
      bytes += chunk.length;
      if (bytes > limits.maxBodyBytes) return refuse(tooLarge(limits));
      if (!reservation.take(chunk.length)) return refuse(noRoom());
      // Each chunk costs far more than its bytes, so a body sent a byte at a time is compacted as it comes.
      chunks.push(chunk);
      if (chunks.length > MAX_CHUNKS) joinSmallTail(chunks);
    };
    incoming.on('data', onData);
    incoming.on('error', () => refuse(new HttpError(400, 'the body ended early; the write was not sent')));
    incoming.once('end', () => {
      clearTimeout(timer);
      resolve(Buffer.concat(chunks.splice(0)));
    });
  });
}

function joinSmallTail(chunks: Buffer[]): void {
  const lastLarge = chunks.findLastIndex((chunk) => chunk.length >= SMALL_CHUNK_BYTES);
  const tail = chunks.splice(lastLarge + 1);
  chunks.push(Buffer.concat(tail));
}
