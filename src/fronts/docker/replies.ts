// Reads the daemon's answers to a write, and words everything that the sidecar adds to them.
import { errorMessage } from '../../clusters/swarm/answers.ts';
import type { Result } from '../../guard/contract.ts';
import { type Json, parseUnambiguous, stringifyJson } from '../../json/value.ts';
import type { HttpError, HttpReply } from '../../relay/http/message.ts';
import { conflictNote, keptNote, mergeNote } from '../../spec/paths.ts';

const SKIPPED = 'specgate: the service already has this spec, so it was left as it is (--skip-unchanged)';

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
  return jsonReply(status, { message: `specgate: ${message}` });
}

export function jsonBody(value: Json): Buffer {
  return Buffer.from(`${stringifyJson(value)}\n`);
}

export function jsonReply(status: number, value: Json): HttpReply {
  return { status, headers: ['Content-Type', 'application/json'], body: jsonBody(value) };
}

export const UPDATED = jsonReply(200, { Warnings: null });
