// The four membership changes, and how to tell from a member's list that it has applied one.
import { type Member, MemberAddResponse, MemberListResponse, MemberRequest } from '../../../generated/etcd/etcd.ts';
import { tryDecode } from '../context.ts';

export interface Change {
  readonly verb: 'add' | 'remove' | 'update' | 'promote';
  /** `listed` is the changed member in some list, and `committed` is the same member in the reply. */
  shows(listed: Member | undefined, committed: Member | undefined): boolean;
}

export interface Committed {
  /** The member that was changed. */
  readonly id: bigint;
  /** The member that answered, and so has applied the change. */
  readonly upstreamId: bigint | undefined;
  readonly members: readonly Member[];
  isShownBy(list: readonly Member[]): boolean;
}

const peerUrls = (member: Member | undefined): string => String(member?.peerURLs?.toSorted());

export const CHANGES: ReadonlyMap<string, Change> = new Map<string, Change>([
  ['etcdserverpb.Cluster/MemberAdd', { verb: 'add', shows: (listed) => listed !== undefined }],
  ['etcdserverpb.Cluster/MemberRemove', { verb: 'remove', shows: (listed) => listed === undefined }],
  [
    'etcdserverpb.Cluster/MemberUpdate',
    { verb: 'update', shows: (listed, committed) => peerUrls(listed) === peerUrls(committed) },
  ],
  ['etcdserverpb.Cluster/MemberPromote', { verb: 'promote', shows: (listed) => listed?.isLearner === false }],
]);

/** The member that a request names. An addition names none. */
export function targetOf({ verb }: Change, request: Uint8Array): bigint | undefined {
  return verb === 'add' ? undefined : tryDecode(MemberRequest, request)?.ID;
}

export function readCommitted(change: Change, request: Uint8Array, reply?: Uint8Array): Committed | undefined {
  // The replies to a removal, an update and a promotion have the same fields as the reply to MemberList.
  const response: MemberAddResponse | undefined =
    change.verb === 'add' ? tryDecode(MemberAddResponse, reply) : tryDecode(MemberListResponse, reply);
  const id = response?.member?.ID ?? targetOf(change, request);
  if (!response || id === undefined) return undefined;
  const { header, members = [] } = response;
  const find = (list: readonly Member[]): Member | undefined => list.find(({ ID }) => ID === id);
  return { id, upstreamId: header?.member_id, members, isShownBy: (list) => change.shows(find(list), find(members)) };
}
