// Folds the disjoint edits that are queued for one object into the write of the one that holds the turn.
import { judge, readCurrent, resultingSpec, type Sender } from './attempt.ts';
import { same } from './compare.ts';
import type { Snapshot } from './decide.ts';
import type { Json } from '../json/value.ts';
import type { Turn } from './turns.ts';
import { Postponed, type Result, type Sent, type Write } from './contract.ts';

/** A write's place in the queue. */
export interface Ticket {
  readonly write: Write<unknown>;
  /** What is left of --max-attempts. A batch uses one of each member's. */
  sendsLeft: number;
  /** The upstream rejected its batch, or folding it in threw, so it goes singly. */
  alone?: boolean;
  /** Set by the holder whose write carried this one. */
  batchResult?: Promise<Result<unknown>>;
}

interface Member {
  readonly ticket: Ticket;
  readonly paths: string[];
  readonly kept: readonly string[];
  /** With this edit and all before it. */
  readonly spec: Json;
}

interface Batch {
  readonly members: Member[];
  readonly request: unknown;
}

/** Either the holder's result, or else it goes singly, with the last reading if that is still good. */
export type Coalesced = { readonly result: Result<unknown> } | { readonly current: Snapshot | undefined };

export async function coalesce(
  holder: Ticket,
  turn: Turn<Ticket>,
  sender: Sender<unknown>,
  deadline: AbortSignal,
): Promise<Coalesced> {
  while (mayJoin(holder, holder)) {
    const current = await readCurrent(holder.write, deadline);
    const batch = current && (await gather(holder, turn, current, deadline));
    if (!current || !batch) {
      turn.keepClaims(0);
      return { current };
    }
    const { members, request } = batch;
    const riders = members.slice(1).map(({ ticket }) => ticket.write.observer);
    const sending = sender.send({ version: current.version, request }, riders);
    for (const { ticket } of members) ticket.sendsLeft--;
    const sent = await sending.catch(() => undefined);
    if (sent?.status === 'invalid') {
      for (const { ticket } of members) ticket.alone = true;
    } else if (sent?.status !== 'stale') {
      // With no proof that it was not applied, nobody may be sent again: all share the reply, or the lack of one.
      for (const member of members.slice(1)) member.ticket.batchResult = resultFor(member, sending);
      turn.dismissClaimed();
      return { result: await resultFor(members[0] as Member, sending) };
    }
    turn.keepClaims(0);
  }
  return { current: undefined };
}

/** A write keeps its last send for its own unchanged request, which fetches the upstream's refusal. */
function mayJoin({ write, alone, sendsLeft }: Ticket, holder: Ticket): boolean {
  const key = write.precondition?.batch?.key;
  const sameKey = key !== undefined && key === holder.write.precondition?.batch?.key;
  return sameKey && write.policy === 'merge' && !alone && sendsLeft > 1;
}

/** Merges each edit with the result of those before it, and stops at the first that does not fit. */
async function gather(
  holder: Ticket,
  turn: Turn<Ticket>,
  current: Snapshot,
  deadline: AbortSignal,
): Promise<Batch | undefined> {
  const { precondition, observer } = holder.write;
  if (!precondition?.batch?.allows(current.spec) || current.pinned) return undefined;
  const members: Member[] = [];
  let { spec } = current;
  for (const ticket of [holder, ...turn.claim((waiter) => mayJoin(waiter, holder))]) {
    const member = await fold(ticket, current, spec, deadline);
    if (!member) break;
    members.push(member);
    spec = member.spec;
  }
  if (members.length < 2) return undefined;
  turn.keepClaims(members.length - 1);
  try {
    // A batch of duplicates goes singly, where each is acknowledged without a write.
    if (same(spec, current.spec, precondition.shape)) return undefined;
    if ((await precondition.acknowledge?.(spec, current, deadline)) !== undefined) return undefined;
    const amendment = await precondition.amend?.(spec, current, deadline);
    if (amendment?.action === 'skip') return undefined;
    return { members, request: precondition.rewrite(current, amendment?.spec ?? spec, 'merged') };
  } catch (error) {
    // The members of a batch that must wait go singly, so that each waits by itself.
    if (!(error instanceof Postponed)) observer.comparisonFailed(error);
    return undefined;
  }
}

async function fold(
  ticket: Ticket,
  current: Snapshot,
  soFar: Json,
  deadline: AbortSignal,
): Promise<Member | undefined> {
  const { precondition, policy, observer } = ticket.write;
  const base = await precondition?.base(current, deadline).catch(() => undefined);
  if (!precondition || !base || base.pinned) return undefined;
  try {
    const reading = { base, current: { ...current, spec: soFar } };
    const decision = await judge(policy, precondition, reading, deadline);
    if (decision.outcome === 'conflict' || decision.outcome === 'unknown-base') return undefined;
    const asked = resultingSpec(decision, precondition, reading);
    if (asked === undefined) return undefined;
    const { spec, paths: kept } = precondition.keep?.(asked, reading.current) ?? { spec: asked, paths: [] };
    return precondition.batch?.allows(spec) ? { ticket, paths: decision.paths, kept, spec } : undefined;
  } catch (error) {
    observer.comparisonFailed(error);
    ticket.alone = true;
    return undefined;
  }
}

async function resultFor({ ticket, paths, kept }: Member, sending: Promise<Sent<unknown>>): Promise<Result<unknown>> {
  const sent = await sending;
  const reply = ticket.write.precondition?.batch?.replyFor?.(sent.reply) ?? sent.reply;
  return { ...sent, reply, outcome: 'merged', paths, kept };
}
