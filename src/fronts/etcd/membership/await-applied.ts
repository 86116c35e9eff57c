// Waits until every started, reachable member has applied a committed change. A new member takes the list from the
// first peer that answers, and dies with "member count is unequal" if that peer is behind.
import type { Member } from '../../../generated/etcd/etcd.ts';
import type { Committed } from './changes.ts';
import { pause } from './deadline.ts';
import { hasStarted, label, type Peers } from './peers.ts';

const FIRST_POLL_MS = 5;
const SLOWEST_POLL_MS = 100;

/** The members that were not seen to have the change, by label. */
export type Behind = Record<'lagging' | 'unreachable', string[]>;

/** Never rejects: the change is committed, whatever the members say. */
export async function awaitApplied(peers: Peers, committed: Committed, signal: AbortSignal): Promise<Behind> {
  // There can be hundreds of polls, so they have no spans.
  const poll = { signal, context: undefined, awaitsToken: true };
  // The upstream's Raft index is read at most once, and only if some member's list does not show the change.
  let upstreamIndex: Promise<bigint | undefined> | undefined;
  const commitIndex = (): Promise<bigint | undefined> => {
    upstreamIndex ??= peers.status(peers.upstream, { signal }).then(
      ({ raftIndex }) => raftIndex,
      () => undefined,
    );
    return upstreamIndex;
  };

  const catchesUp = async (member: Member): Promise<boolean> => {
    const { client } = (await peers.reach(member, committed.upstreamId, { signal, awaitsToken: true })) ?? {};
    if (!client) return false;
    let delayMs = FIRST_POLL_MS;
    while (true) {
      const list = await peers.list(client, poll).catch(() => undefined);
      if (list && committed.isShownBy(list)) return true;
      // A learner serves no list, and a later change may have undone this one. The applied index covers both.
      const [{ raftAppliedIndex = 0n }, needed] = await Promise.all([peers.status(client, poll), commitIndex()]);
      if (needed && raftAppliedIndex >= needed) return true;
      // With neither a list nor an index to compare, further polls could show nothing.
      if (!needed && !list) return false;
      if (!(await pause(delayMs, signal))) return false;
      delayMs = Math.min(delayMs * 1.5, SLOWEST_POLL_MS);
    }
  };

  const others = committed.members.filter((member) => hasStarted(member) && member.ID !== committed.upstreamId);
  const states = await Promise.all(
    others.map(async (member) => {
      if (await catchesUp(member).catch(() => false)) return 'done';
      return signal.aborted ? 'lagging' : 'unreachable';
    }),
  );
  const named = (state: keyof Behind): string[] => others.filter((_, i) => states[i] === state).map(label);
  return { lagging: named('lagging'), unreachable: named('unreachable') };
}
