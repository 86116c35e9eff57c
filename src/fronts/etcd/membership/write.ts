// One membership change: takes its turn, moves leadership, resends after transient errors, and waits for the members.
import { anyOf, withTimeout } from '../../../abort.ts';
import { NotSent, type ObjectRef, type Sent } from '../../../guard/contract.ts';
import type { GrpcClient } from '../../../relay/grpc/client.ts';
import { type GrpcReply, timeoutMs } from '../../../relay/grpc/message.ts';
import type { GrpcExchange } from '../../../relay/grpc/route.ts';
import { guardedReply, requestPolicy, sideReadMetadata } from '../../shared/grpc-write.ts';
import type { Etcd } from '../context.ts';
import { classifyChange } from '../replies.ts';
import { awaitApplied } from './await-applied.ts';
import { type Change, readCommitted, targetOf } from './changes.ts';
import { CallerDeadline, pause } from './deadline.ts';
import { moveLeadership } from './move-leader.ts';
import { Peers } from './peers.ts';

const MEMBER_LIST: ObjectRef = { cluster: 'etcd', kind: 'members', id: 'list' };
/**
 * The pause between resends grows once etcd has rejected a change for 10 s, so that an hour means only hundreds of
 * sends.
 */
const RETRY_MS = 200;
const RETRY_SHARE = 1 / 50;
/** Raft gives up a transfer after one election timeout, 1 s by default. */
const MOVE_MS = 5_000;

export async function changeMembers(etcd: Etcd, change: Change, exchange: GrpcExchange): Promise<GrpcReply> {
  const { guard, writes, limits } = etcd.sidecar;
  const policy = requestPolicy(exchange.metadata, etcd.sidecar.policy);
  const record = writes.begin({ front: 'etcd', object: MEMBER_LIST, policy, verb: change.verb }, exchange.context);
  const { context } = record;
  const peers = new Peers(etcd.client, etcd.spans, { metadata: sideReadMetadata(exchange.metadata), context });
  const deadline = new CallerDeadline(timeoutMs(exchange.metadata) ?? limits.writeTimeoutMs, etcd.stopping);
  const hangUp = anyOf([exchange.hangUp, deadline.signal]).signal;
  const trailers: Record<string, string> = {};
  const report = (name: string, value: string | string[]): void => {
    record.note(name, value);
    trailers[`specgate-${name}`] = [value].flat().join(', ');
  };
  const target = targetOf(change, exchange.message);
  record.note('change', change.verb);
  if (target !== undefined) record.note('member', target.toString(16));

  // Near the deadline a move has almost no time, and its timeout must not hide the cause that earlier moves found.
  let moveFailure = 'timed out';
  const moveLeaderOff = async (leaving: bigint, turn: AbortSignal): Promise<GrpcClient | undefined> => {
    // Half of the time stays for the removal, which goes ahead whether leadership moved or not.
    const limitMs = Math.min(MOVE_MS, deadline.leftMs / 2);
    const proposer = await withTimeout(limitMs, [turn, hangUp], (signal) =>
      moveLeadership(peers, leaving, signal).then(
        (handover) => {
          if (handover.successor) report('leader', handover.successor);
          return handover.proposer;
        },
        (error: Error) => {
          if (!signal.aborted) moveFailure = error.message;
          record.note('unmoved', moveFailure);
          return undefined;
        },
      ),
    );
    if (exchange.hangUp.aborted) throw new NotSent('hung-up', 'the caller hung up');
    return proposer;
  };

  const send = async (turn: AbortSignal): Promise<Sent<GrpcReply>> => {
    const proposer = change.verb === 'remove' && etcd.moveLeader && target && (await moveLeaderOff(target, turn));
    const reply = await (proposer
      ? proposer.call(exchange.method, exchange.message, { ...peers.call, signal: turn })
      : exchange.send({ context, signal: turn }));
    const sent = classifyChange(change.verb, reply);
    if (sent.status === 'invalid') record.note('refusal', sent.reply.details);
    const committed = sent.status === 'applied' && readCommitted(change, exchange.message, sent.reply.message);
    if (!committed) return sent;
    record.note('member', committed.id.toString(16));
    // The wait goes on if the caller hangs up, because the next change needs every member to have applied this one.
    const behind = await awaitApplied(peers, committed, anyOf([turn, deadline.signal]).signal);
    for (const [state, members] of Object.entries(behind)) if (members.length > 0) report(state, members);
    return sent;
  };

  const again = (): Promise<boolean> => pause(Math.max(RETRY_MS, deadline.spentMs * RETRY_SHARE), hangUp);

  try {
    const reply = await guardedReply(guard, { object: MEMBER_LIST, policy, observer: record, hangUp, send, again });
    return { ...reply, trailers: { ...reply.trailers, ...trailers } };
  } finally {
    deadline.end();
    peers.close();
  }
}
