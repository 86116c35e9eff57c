// What the lock rules need from an object store, and how they read its replies. Swift's two APIs use the same statuses.
import { addAbortSignal } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { Context } from '@opentelemetry/api';
import type { HttpClient } from '../../../relay/http/client.ts';
import { HttpError, type HttpReply } from '../../../relay/http/message.ts';
import type { StreamedReply } from '../../../relay/http/route.ts';
import { unlessThrown } from '../../../unless-thrown.ts';

/** Terraform's lock is a few hundred bytes. A larger object is no lock, whatever its name. */
export const MAX_LOCK_BYTES = 64 * 1024;
/** The Range header of `ObjectStore.read`. */
export const LOCK_RANGE = `bytes=0-${MAX_LOCK_BYTES - 1}`;

export interface StoreCall {
  /** The parent of the request's span. */
  readonly context: Context;
  readonly signal: AbortSignal;
}

/**
 * One container, with one caller's rights. Names are decoded. Each call resolves to the upstream's reply, whatever its
 * status, and rejects with an HttpError if there is none.
 */
export interface ObjectStore {
  /** A GET with `X-Newest`, and with LOCK_RANGE, so that a large object is never held in memory. */
  read(name: string, call: StoreCall): Promise<HttpReply>;
  /** A HEAD with `X-Newest`. */
  stat(name: string, call: StoreCall): Promise<HttpReply>;
  /** An unconditional PUT with `X-Delete-After`. */
  put(name: string, body: Buffer, expiresInSeconds: number, call: StoreCall): Promise<HttpReply>;
  /** Deletes the old versions that a versioned container keeps of an object. It never touches the current one. */
  deleteOldVersions?(name: string, call: StoreCall): Promise<void>;
}

/** What a lock object says about its holder. */
export interface LockInfo {
  readonly id: string;
  readonly who?: string;
  readonly operation?: string;
}

/** The upstream refused a side request for a reason of the caller's, such as an expired token. The caller gets `reply`. */
export class Denied extends Error {
  readonly reply: HttpReply;

  constructor(reply: HttpReply) {
    super(`the upstream answered ${reply.status}`);
    this.reply = reply;
  }
}

export function succeeded({ status }: { readonly status: number }): boolean {
  return status >= 200 && status < 300;
}

/** The newest content of a small object, or undefined if there is none. Throws a Denied or an HttpError. */
export async function readNewest(store: ObjectStore, name: string, call: StoreCall): Promise<Buffer | undefined> {
  const reply = await store.read(name, call);
  if (reply.status === 404) return undefined;
  // No range fits an empty object.
  if (reply.status === 416) return Buffer.alloc(0);
  if (!succeeded(reply)) throw sideFailure(reply);
  return reply.body;
}

/** Reads the short reply to a streamed request whole. */
export async function readWhole(
  client: HttpClient,
  { stream, ...head }: StreamedReply,
  method: string,
  timeoutMs: number,
): Promise<HttpReply> {
  const signal = AbortSignal.timeout(timeoutMs);
  const body = await buffer(addAbortSignal(signal, stream)).catch((error: Error) => {
    throw client.failure(error, method, signal);
  });
  return { ...head, body };
}

export function sideFailure(reply: HttpReply): Error {
  if ([401, 403, 404, 413].includes(reply.status)) return new Denied(reply);
  return new HttpError(503, `the upstream answered ${reply.status}`);
}

/** Undefined for anything but a lock as Terraform writes it. */
export function parseLock(body: Buffer): LockInfo | undefined {
  if (body.length > MAX_LOCK_BYTES) return undefined;
  const { ID, Who, Operation } = unlessThrown(() => JSON.parse(body.toString()) as Record<string, unknown>) ?? {};
  const id = text(ID);
  return id ? { id, who: text(Who), operation: text(Operation) } : undefined;
}

function text(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}
