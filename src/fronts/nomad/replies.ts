// Reads Nomad's answers, and words everything that the sidecar adds to them.
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { conflictNote, keptNote, mergeNote } from '../../spec/paths.ts';
import type { Result, Sent } from '../../guard/contract.ts';
import {
  type HttpError,
  type HttpReply,
  type HttpRequest,
  header,
  type RawHeaders,
  withoutHeaders,
} from '../../relay/http/message.ts';
import { writeHeaders } from '../shared/http-write.ts';
import { digits, pick, replace, text } from '../../json/in-place.ts';

// Nomad's error for a failed index check. The pattern is anchored at both ends, since other errors can quote text that
// a user chose. Each hop between agents adds an `rpc error` prefix.
const STALE =
  /^(rpc error: )*(Enforcing job modify index \d+: job (exists with conflicting job modify index: \d+|already exists|does not exist)|Current job has version \d+; enforcing version \d+)$/;
/** What a sidecar further on has added to that error. */
const CONFLICT_NOTE = / \(specgate: changed since it was read: .*$/;
/** A gateway in between has lost the reply. */
const GATEWAY_FAILURES: ReadonlySet<number> = new Set([502, 504]);
/** An agent has lost its connection to the leader, or the leader its leadership, with the write under way. */
const LOST_INSIDE =
  /^(rpc error: )*((unexpected )?EOF|i\/o deadline reached|session shutdown|stream closed|connection reset|leadership lost while committing log)$/;
const DENIED = /^(rpc error: )*Permission denied$/;
const ACCEPT_ENCODING: ReadonlySet<string> = new Set(['accept-encoding']);
export const INDEX_HEADER = 'Specgate-Nomad-Index';
const compress = promisify(gzip);

/** Only a failed index check proves that nothing was applied. */
export function classify(reply: HttpReply): Sent<HttpReply> {
  if (reply.status === 200) return { status: 'applied', reply, version: indexIn(reply) };
  if (reply.status === 500 && STALE.test(nomadsWords(reply))) return { status: 'stale', reply };
  if (GATEWAY_FAILURES.has(reply.status) || (reply.status === 500 && LOST_INSIDE.test(reply.body.toString()))) {
    return { status: 'failed', reply, lost: true };
  }
  return { status: reply.status === 400 ? 'invalid' : 'failed', reply };
}

/** Whether a call failed on its way, and not for what it asked. Nomad gives a 500 for an invalid job too. */
export function isOutage({ status, body }: HttpReply): boolean {
  if (status !== 500) return status === 429 || status > 501;
  return LOST_INSIDE.test(body.toString()) || /^(rpc error: )*No cluster leader$/.test(body.toString());
}

function nomadsWords({ body }: HttpReply): string {
  return body.toString().replace(CONFLICT_NOTE, '');
}

/** Nomad checks a token's rights before it writes. One edit, such as a new volume, can need more than the others. */
export function isDenied({ status, body }: HttpReply): boolean {
  return status === 403 && DENIED.test(body.toString());
}

export function explain({ outcome, status, paths, rivals, kept, reply }: Result<HttpReply>): HttpReply {
  if (outcome === 'conflict' && paths.length > 0) {
    return { ...reply, body: Buffer.from(`${nomadsWords(reply)} ${conflictNote(paths, undefined, rivals)}`) };
  }
  if (status !== 'applied') return reply;
  return withWarning(outcome === 'merged' ? withWarning(reply, mergeNote(paths)) : reply, keptNote(kept));
}

export function indexIn({ body }: HttpReply): string | undefined {
  return digits(pick(body, 'jobmodifyindex').jobmodifyindex);
}

export function withIndex(reply: HttpReply, index: string | undefined): HttpReply {
  return { ...reply, body: replace(reply.body, [pick(reply.body, 'jobmodifyindex').jobmodifyindex, index]) };
}

export function withWarning(reply: HttpReply, warning: string | undefined): HttpReply {
  if (warning === undefined) return reply;
  const { warnings } = pick(reply.body, 'warnings');
  const lines = [text(warnings), warning].filter(Boolean).join('\n');
  return { ...reply, body: replace(reply.body, [warnings, JSON.stringify(lines)]) };
}

/** The caller's request with another body. It asks for a plain reply, which the sidecar has to read. */
export function forUpstream(
  { method, target, headers }: HttpRequest,
  body: Buffer,
  more: RawHeaders = [],
): HttpRequest {
  const sent = [...withoutHeaders(writeHeaders(headers), ACCEPT_ENCODING), ...more];
  return { method, target, headers: sent, body: body.length > 0 ? body : undefined };
}

/** Compresses a reply where Nomad would have. */
export async function forCaller(reply: HttpReply, { headers }: HttpRequest): Promise<HttpReply> {
  const asked = /(^|,)\s*gzip\s*(,|$)/.test(header(headers, 'accept-encoding') ?? '');
  if (!asked || header(reply.headers, 'content-encoding')) return reply;
  return { ...reply, headers: [...reply.headers, 'Content-Encoding', 'gzip'], body: await compress(reply.body) };
}

export function errorReply({ status, message }: HttpError, { method }: HttpRequest): HttpReply {
  // Terraform forgets a job when the error from reading it holds these three digits anywhere, even in a port.
  const words = method === 'GET' ? message.replace(/\d*404\d*/g, '...') : message;
  return { status, headers: ['Content-Type', 'text/plain; charset=utf-8'], body: Buffer.from(`specgate: ${words}`) };
}
