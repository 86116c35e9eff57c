// What etcdctl hides: trailers, metadata and exact deadlines.
import { type EtcdMember, freePort, grpcClient } from '../../lab/index.ts';

export const client = (url: string) => grpcClient('etcd', url);
export const inMs = (ms: number) => ({ deadline: Date.now() + ms });
export const idOf = (member: EtcdMember) => BigInt(`0x${member.id}`).toString();
export const labelOf = (member: EtcdMember) => `${member.name}=${member.id}`;

/** A MemberAdd that costs no quorum. Nothing listens at its URL. */
export const newLearner = async () => ({ peerURLs: [`http://127.0.0.1:${await freePort()}`], isLearner: true });

export async function lists(member: EtcdMember, id: string) {
  const { members } = await client(member.url).ok('MemberList');
  return members.some(({ ID }) => ID === id);
}
