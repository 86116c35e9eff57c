// One versioned write of the Control API, taken through the guard.
import type { Sent } from '../../guard/write.ts';
import { type GrpcReply, Status } from '../../relay/grpc/message.ts';
import type { GrpcExchange } from '../../relay/grpc/route.ts';
import { guardedReply, requestPolicy } from '../grpc-write.ts';
import { swarmObject } from '../swarm.ts';
import type { Kind } from './kinds.ts';
import { type Memory, PLAIN } from './memory.ts';
import { type Control, precondition } from './precondition.ts';
import { UpdateRequest } from './request.ts';

/** SwarmKit gives these while it validates, before it proposes anything. */
const INVALID: ReadonlySet<number> = new Set([
  Status.INVALID_ARGUMENT,
  Status.NOT_FOUND,
  Status.ALREADY_EXISTS,
  Status.FAILED_PRECONDITION,
  Status.UNIMPLEMENTED,
]);

export async function update(control: Control, kind: Kind, exchange: GrpcExchange): Promise<GrpcReply> {
  const { front, memory } = control;
  const { metadata, hangUp } = exchange;
  const request = new UpdateRequest(kind, exchange.message, front.limits.maxDepth);
  const asked = requestPolicy(metadata, front.policy);
  // A rotation leaves no mark on the spec, so only the version can show that another came first.
  const policy = request.rotates ? 'strict' : asked;
  const { version } = request;
  const object = swarmObject(kind.name, request.id);
  const record = front.writes.begin({ front: 'swarmkit', object, policy, version }, exchange.context);
  const { context } = record;
  const condition = version === undefined ? undefined : precondition(control, { request, version, metadata, context });
  return guardedReply(front.guard, {
    object,
    policy,
    hangUp,
    observer: record,
    precondition: condition,
    async send(signal, rewrite) {
      const coalesced = condition?.batch !== undefined && rewrite?.spec !== undefined;
      const reply = await exchange.send({ context, signal, coalesced, message: rewrite && request.rewrite(rewrite) });
      return classify(kind, reply, memory);
    },
  });
}

function classify(kind: Kind, reply: GrpcReply, memory: Memory): Sent<GrpcReply> {
  const { code, details, message } = reply;
  if (code === Status.OK)
    return { status: 'applied', reply, version: message && memory.learn(kind, PLAIN, 'read', message)?.version };
  // The whole text must match: other errors can quote text that a user chose.
  const conflictCode = kind.name === 'resource' ? Status.INVALID_ARGUMENT : Status.UNKNOWN;
  if (code === conflictCode && details === 'update out of sequence') return { status: 'stale', reply };
  return { status: INVALID.has(code) ? 'invalid' : 'failed', reply };
}
