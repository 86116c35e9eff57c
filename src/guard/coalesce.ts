// Folds the disjoint edits that are queued for one object into the write of the one that holds the turn.
import type { Timer } from '../abort.ts';
import type { Json } from '../json/value.ts';
import { same } from '../spec/compare.ts';
import { judge, readCurrent, resultingSpec, type Sender, withBase } from './attempt.ts';
import { type Batching, type Lock, Postponed, type Result, type Sent, type Write } from './contract.ts';
import type { Snapshot } from './decide.ts';
import type { Turn } from './turns.ts';

/** Each edit is merged with all before it, so the work on a batch grows faster than its size. */
const MAX_BATCH = 64;
/** Folding waits for no I/O, so without a pause nothing else in the process would run. */
const FOLDS_PER_PAUSE = 16;

/** A write's place in the queue. */
export interface Ticket {
  readonly write: Write<unknown>;
  /** What is left of --max-attempts. A batch uses one of each member's. */
  sendsLeft: number;
  /** The upstream rejected its batch, its batch changed nothing, or folding it in threw, so it goes singly. */
  alone?: boolean;
  /** Set by the holder before, which did not release it. */
  passedLock?: Lock;
  /** Set by the holder whose write carried this one. */
  batchResult?: Promise<Result<unknown>>;
}

interface Member {
  readonly ticket: Ticket;
  readonly paths: string[];
  readonly kept: readonly string[];
}

interface Batch {
  readonly members: Member[];
  readonly request: unknown;
}

/** Either the holder's result, or else it goes singly, with the last reading if that is still good. */
export type Coalesced = { readonly result: Result<unknown> } | { readonly current: Snapshot | undefined };

export async function coalesce(holder: Ticket, turn: Turn<Ticket>, sender: Sender, timer: Timer): Promise<Coalesced> {
  while (mayJoin(holder, holder)) {
    const current = await readCurrent(holder.write, sender.deadline);
    const batch = current && (await gather(holder, turn, current, sender.deadline, timer));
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
      disband(members);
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
  timer: Timer,
): Promise<Batch | undefined> {
  const { precondition, observer } = holder.write;
  if (!precondition?.batch?.allows(current.spec) || current.pinned) return undefined;
  const members: Member[] = [];
  let { spec } = current;
  let soFar: Snapshot | undefined = current;
  const riders = turn.claim((waiter, claimed) => claimed < MAX_BATCH - 1 && mayJoin(waiter, holder));
  if (riders.length === 0) return undefined;
  for (const ticket of [holder, ...riders]) {
    if (members.length > 0 && members.length % FOLDS_PER_PAUSE === 0) {
      await new Promise<void>((resolve) => timer(0, resolve));
    }
    if (members.length > 0) soFar = await after(precondition.batch, spec, soFar, deadline);
    const folded = soFar && (await fold(ticket, soFar, deadline));
    if (!soFar || !folded) break;
    members.push(folded.member);
    spec = folded.spec;
  }
  if (members.length < 2) return undefined;
  turn.keepClaims(members.length - 1);
  try {
    // A batch of duplicates goes singly, where each is acknowledged without a write. Unless its members are marked,
    // each of them would fold the others again in its own turn.
    const changesNothing =
      same(spec, current.spec, precondition.shape) ||
      (await precondition.acknowledge?.(spec, current, deadline)) !== undefined;
    if (changesNothing) return disband(members);
    const amendment = await precondition.amend?.(spec, current, deadline);
    if (amendment?.action === 'skip') return undefined;
    const written = amendment?.spec ?? spec;
    if (!precondition.batch.request) return { members, request: precondition.rewrite(current, written, 'merged') };
    const request = await precondition.batch.request(current, written, deadline);
    return request === undefined ? disband(members) : { members, request };
  } catch (error) {
    // The members of a batch that must wait go singly, so that each waits by itself.
    if (!(error instanceof Postponed)) observer.comparisonFailed(error);
    return undefined;
  }
}

function disband(members: readonly Member[]): undefined {
  for (const { ticket } of members) ticket.alone = true;
}

/** The object as a write of `spec` would leave it, if that is known. */
async function after(
  batch: Batching<unknown>,
  spec: Json,
  before: Snapshot,
  deadline: AbortSignal,
): Promise<Snapshot | undefined> {
  return batch.after ? batch.after(spec, before, deadline).catch(() => undefined) : { ...before, spec };
}

/** Gives the spec with this edit and all before it. */
async function fold(
  ticket: Ticket,
  soFar: Snapshot,
  deadline: AbortSignal,
): Promise<{ member: Member; spec: Json } | undefined> {
  const { precondition, policy, observer } = ticket.write;
  const reading = precondition && (await withBase(policy, precondition, soFar, deadline).catch(() => undefined));
  if (!precondition || !reading || reading.base.pinned) return undefined;
  try {
    const decision = await judge(policy, precondition, reading, deadline);
    if (decision.outcome === 'conflict' || decision.outcome === 'unknown-base') return undefined;
    const asked = resultingSpec(decision, precondition, reading);
    if (asked === undefined) return undefined;
    const { spec, paths: kept } = precondition.keep?.(asked, reading.current) ?? { spec: asked, paths: [] };
    return precondition.batch?.allows(spec) ? { member: { ticket, paths: decision.paths, kept }, spec } : undefined;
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
