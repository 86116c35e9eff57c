// Reads SwarmKit's answers to a write.
import type { Sent } from '../../guard/contract.ts';
import { type GrpcReply, Status } from '../../relay/grpc/message.ts';
import { type Bases, PLAIN } from './bases.ts';
import type { Kind } from './kinds.ts';

/** SwarmKit gives these codes while it validates a write, so they prove that nothing was applied. */
const INVALID: ReadonlySet<number> = new Set([
  Status.INVALID_ARGUMENT,
  Status.NOT_FOUND,
  Status.ALREADY_EXISTS,
  Status.FAILED_PRECONDITION,
  Status.UNIMPLEMENTED,
]);

export function classify(kind: Kind, reply: GrpcReply, bases: Bases): Sent<GrpcReply> {
  const { code, details, message } = reply;
  if (code === Status.OK) {
    const stored = message && bases.record(kind, PLAIN, 'read', message);
    return { status: 'applied', reply, version: stored?.version };
  }
  // The whole text must match: other errors can quote text that a user chose.
  const conflictCode = kind.name === 'resource' ? Status.INVALID_ARGUMENT : Status.UNKNOWN;
  if (code === conflictCode && details === 'update out of sequence') return { status: 'stale', reply };
  return { status: INVALID.has(code) ? 'invalid' : 'failed', reply };
}
