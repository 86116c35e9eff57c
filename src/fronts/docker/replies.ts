// Reads the daemon's answers to a write, and words everything that the sidecar adds to them.
import { field, type Json, parseUnambiguous, stringifyJson } from '../../json/value.ts';
import { conflictNote, keptNote, mergeNote } from '../../guard/paths.ts';
import type { Result, Sent } from '../../guard/contract.ts';
import type { HttpError, HttpReply } from '../../relay/http/message.ts';

// The pattern is anchored because other errors can quote text that a user chose. Older daemons print the code as a
// number.
const OUT_OF_SEQUENCE = /^(rpc error: code = (Unknown|2) desc = )*update out of sequence$/;
/** The daemon gives these statuses while it validates a write, so they prove that nothing was applied. */
const INVALID = new Set([400, 404, 409, 501]);

const SKIPPED = 'specgate: the service already has this spec, so it was left as it is (--skip-unchanged)';

export function classify(reply: HttpReply): Sent<HttpReply> {
  if (reply.status >= 200 && reply.status < 300) return { status: 'applied', reply };
  if (reply.status === 500 && OUT_OF_SEQUENCE.test(errorMessage(reply))) return { status: 'stale', reply };
  return { status: INVALID.has(reply.status) ? 'invalid' : 'failed', reply };
}

export function explain({ outcome, status, paths, reason, rivals, kept, reply }: Result<HttpReply>): HttpReply {
  if (outcome === 'conflict' && paths.length > 0) {
    const message = `${errorMessage(reply)} ${conflictNote(paths, reason, rivals)}`;
    const json = parseUnambiguous(reply.body);
    return { ...reply, body: json ? jsonBody({ ...json, message }) : Buffer.from(`${message}\n`) };
  }
  if (outcome === 'skipped') return { ...reply, body: jsonBody({ Warnings: [SKIPPED] }) };
  // Only a service's reply has a body, and so a place for warnings.
  const notes = [outcome === 'merged' ? mergeNote(paths) : [], keptNote(kept) ?? []].flat();
  const json = notes.length > 0 && status === 'applied' ? parseUnambiguous(reply.body) : undefined;
  if (!json) return reply;
  const warnings = Array.isArray(json.Warnings) ? json.Warnings : [];
  return { ...reply, body: jsonBody({ ...json, Warnings: [...warnings, ...notes] }) };
}

export function errorReply({ status, message }: HttpError): HttpReply {
  return { status, headers: ['Content-Type', 'application/json'], body: jsonBody({ message: `specgate: ${message}` }) };
}

export function jsonBody(value: Json): Buffer {
  return Buffer.from(`${stringifyJson(value)}\n`);
}

/** Before API 1.24, errors are plain text. */
export function errorMessage({ body }: HttpReply): string {
  const message = field(parseUnambiguous(body), 'message');
  return typeof message === 'string' ? message : body.toString().trim();
}
