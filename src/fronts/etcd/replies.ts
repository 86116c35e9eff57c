// Reads etcd's answers to a write, and words the sidecar's own on HTTP/1.
import { TxnResponse } from '../../generated/etcd/etcd.ts';
import type { Sent } from '../../guard/contract.ts';
import { type GrpcReply, Status } from '../../relay/grpc/message.ts';
import type { HttpError, HttpReply } from '../../relay/http/message.ts';
import type { Change } from './membership/changes.ts';
import { tryDecode } from './context.ts';

/**
 * The errors of etcd that prove that nothing was applied, and that clear by themselves. They are matched by exact text,
 * since "unhealthy cluster" has the code of every timeout, and the code of "not enough started members" is UNKNOWN.
 * "no leader" is not here: a promotion can end with it after it was forwarded.
 */
const TRANSIENT: ReadonlyMap<string, readonly Change['verb'][]> = new Map([
  // These three come from checks that precede the proposal.
  ['etcdserver: unhealthy cluster', ['add', 'remove']],
  ['etcdserver: re-configuration failed due to not enough started members', ['add', 'remove', 'promote']],
  ['etcdserver: can only promote a learner member which is in sync with leader', ['promote']],
  // This one is proposed, and every member discards it. An id is a hash of the peer URLs and the current second, so
  // adding a URL twice in one second yields the id of the member that was removed in between.
  ['etcdserver: member not found', ['add']],
]);

/** A transient error counts as `invalid`: nothing was applied, so the guard may send the change again. */
export function classifyChange(verb: Change['verb'], reply: GrpcReply): Sent<GrpcReply> {
  if (reply.code === Status.OK) return { status: 'applied', reply };
  return { status: TRANSIENT.get(reply.details)?.includes(verb) ? 'invalid' : 'failed', reply };
}

/** A failed compare is no error. It proves that nothing was applied because a scoped Txn's failure branch only reads. */
export function classifyTxn(reply: GrpcReply): Sent<GrpcReply> {
  const response = reply.code === Status.OK ? tryDecode(TxnResponse, reply.message) : undefined;
  if (!response?.header) return { status: 'failed', reply };
  if (!response.succeeded) return { status: 'stale', reply };
  return { status: 'applied', reply, version: String(response.header.revision) };
}

/** The sidecar's own error, in the form that etcd's JSON gateway uses. */
export function httpErrorReply({ status, message }: HttpError): HttpReply {
  const text = `specgate: ${message}`;
  const body = Buffer.from(JSON.stringify({ error: text, message: text, code: Status.UNAVAILABLE }));
  return { status, headers: ['Content-Type', 'application/json'], body };
}
