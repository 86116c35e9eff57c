// Folds the disjoint edits that are queued for one object into the write of the one that holds the turn.
import { sideRead } from './attempt.ts';
import { same } from './compare.ts';
import { type Decision, decide, type Snapshot } from './decide.ts';
import type { Json } from './json.ts';
import type { Sender } from './sender.ts';
import type { Turn } from './turns.ts';
import type { Reading, Result, Write } from './write.ts';

/** A write's place in the queue. */
export interface Ticket {
  readonly write: Write<unknown>;
  /** It was part of a batch that the upstream rejected, so it goes singly. */
  alone?: boolean;
  /** Set by the holder whose write carried this one. */
  shared?: Promise<Result<unknown>>;
}

interface Member {
  readonly ticket: Ticket;
  readonly decision: Decision;
}

/** Either the holder's result, or else it goes singly, with the last reading if that is still good. */
export type Coalesced = { readonly result: Result<unknown> } | { readonly reading: Reading | undefined };

export async function coalesce(
  holder: Ticket,
  turn: Turn<Ticket>,
  sender: Sender<unknown>,
  deadline: AbortSignal,
  maxAttempts: number,
): Promise<Coalesced> {
  const { write } = holder;
  for (let attempts = 0; attempts < maxAttempts; attempts++) {
    const reading = await sideRead(write, deadline);
    const batch = reading && gather(holder, turn, reading.current);
    if (!reading || !batch) {
      turn.claim(() => false);
      return { reading };
    }
    const { version } = reading.current;
    for (const { ticket } of batch.members) {
      if (ticket === holder) continue;
      ticket.write.observer.joined(write.observer);
      ticket.write.observer.sending(version);
    }
    const sending = sender.send({ version, spec: batch.spec });
    const status = await sending.then(
      (sent) => sent.status,
      () => 'failed',
    );
    if (status === 'stale') continue;
    if (status === 'invalid') {
      for (const { ticket } of batch.members) ticket.alone = true;
      break;
    }
    // With no proof that it was not applied, nobody may be sent again: all share the reply, or the lack of one.
    for (const { ticket, decision } of batch.members) {
      ticket.shared = sending.then((sent) => ({ ...sent, outcome: 'merged', paths: decision.paths }));
    }
    turn.dismissClaimed();
    if (holder.shared) return { result: await holder.shared };
  }
  turn.claim(() => false);
  return { reading: undefined };
}

/** Merges each edit with the result of those before it, and stops at the first that does not fit. */
function gather(holder: Ticket, turn: Turn<Ticket>, current: Snapshot): { spec: Json; members: Member[] } | undefined {
  const { batch: first, shape } = holder.write.precondition ?? {};
  if (!first?.allows(current.spec) || !shape) return undefined;
  const members: Member[] = [];
  let spec = current.spec;
  const fold = (ticket: Ticket): boolean => {
    const { precondition, policy } = ticket.write;
    if (ticket.alone || policy !== 'merge' || precondition?.batch?.key !== first.key) return false;
    const base = precondition.batch.base(current);
    if (base?.pinned ?? current.pinned) return false;
    const decision = decide(policy, base, { ...current, spec }, precondition);
    const own = decision.outcome === 'rebased' ? precondition.edit?.spec() : undefined;
    const next = decision.outcome === 'merged' ? decision.spec : own;
    if (next === undefined || !precondition.batch.allows(next)) return false;
    spec = next;
    members.push({ ticket, decision });
    return true;
  };
  if (!fold(holder)) return undefined;
  turn.claim(fold);
  // A batch of duplicates goes singly, where each is acknowledged without a write.
  return members.length > 1 && !same(spec, current.spec, shape) ? { spec, members } : undefined;
}
