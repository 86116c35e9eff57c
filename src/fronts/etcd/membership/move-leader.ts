// Moves leadership off a member that is about to be removed. A leader that is removed just stops, and until the others
// notice, what they propose goes to it and is lost.
import { MoveLeaderRequest } from '../../../generated/etcd/etcd.ts';
import type { GrpcClient } from '../../../relay/grpc/client.ts';
import { NO_BYTES } from '../../../relay/sockets.ts';
import { hasStarted, label, type Peers } from './peers.ts';
import { METHOD } from '../routes.ts';

export interface Handover {
  /** The new leader's label. Absent if the member did not lead. */
  readonly successor?: string;
  /** The leader, if the upstream itself is leaving. A removed member may stop before it has answered. */
  readonly proposer?: GrpcClient;
}

/** Rejects with why the member still leads. */
export async function moveLeadership(peers: Peers, leaving: bigint, signal: AbortSignal): Promise<Handover> {
  const { upstream } = peers;
  const { leader, header } = await peers.status(upstream, { signal });
  const upstreamId = header?.member_id;
  if (leader !== leaving && upstreamId !== leaving) return {};
  const voters = (await peers.list(upstream, { signal })).filter(({ isLearner }) => !isLearner);
  const reached = await Promise.all(
    voters.filter(hasStarted).map((voter) => peers.reach(voter, upstreamId, { signal })),
  );
  if (leader !== leaving) return { proposer: reached.find((peer) => peer?.member.ID === leader)?.client };
  const oldLeader = reached.find((peer) => peer?.member.ID === leaving);
  const candidates = reached.filter((peer) => peer !== undefined).filter((peer) => peer !== oldLeader);
  // The upstream is the best successor, because it proposes the removal. Otherwise the member with the longest log is.
  const successor =
    candidates.find(({ member }) => member.ID === upstreamId) ??
    candidates.toSorted((a, b) => Number((b.status.raftIndex ?? 0n) - (a.status.raftIndex ?? 0n)))[0];
  if (!oldLeader) throw new Error('the leader cannot be reached');
  // Without a quorum of the remaining voters etcd rejects the removal, so an election would be for nothing.
  if (!successor || candidates.length * 2 <= voters.length - 1) throw new Error('too few other members can be reached');

  // RoleList changes nothing, needs the same rights as a removal, and goes through Raft.
  const throughRaft = (): Promise<Buffer> => upstream.read(METHOD.roleList, NO_BYTES, { ...peers.call, signal });
  // etcd 3.4 lets anyone move the leader. A caller who may not remove it must not cause an election.
  await throughRaft();
  const request = MoveLeaderRequest.encode({ targetID: successor.member.ID }).finish();
  await oldLeader.client.read(METHOD.moveLeader, request, { ...peers.call, signal });
  // A new leader drops a membership change, with no reply, until it has applied the entries that it inherited.
  await throughRaft().catch(() => undefined);
  return { successor: label(successor.member), proposer: upstreamId === leaving ? successor.client : undefined };
}
