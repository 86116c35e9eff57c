// The rules for one write to a lock or its state. Each runs in its turn, and reads the store before it lets the write go.
import { trace, type Tracer } from '@opentelemetry/api';
import { type Clock, withTimeout } from '../../../abort.ts';
import { NotSent, type Sent } from '../../../guard/contract.ts';
import { header, HttpError, type HttpReply, MAY_BE_APPLIED, type ReplyHead } from '../../../relay/http/message.ts';
import { truncate } from '../../../telemetry/truncate.ts';
import type { WriteRecord } from '../../../telemetry/writes.ts';
import { Claimant, type ClaimedTurn } from './claim.ts';
import type { Runs } from './runs.ts';
import { Denied, type LockInfo, type ObjectStore, parseLock, readNewest, type StoreCall, succeeded } from './store.ts';

/** A versioned container gives back one old copy of the lock at each delete, and each renewal left one. */
const MAX_DELETES = 100;
/** Tidying up after a claim must not keep the caller from a lock that it has. */
const CLAIM_RELEASE_MS = 5_000;

/** What every rule is given. */
export interface LockTurn {
  readonly store: ObjectStore;
  readonly lockName: string;
  readonly runs: Runs;
  /** This run and this lock, in `runs`. */
  readonly key: string;
  readonly call: StoreCall;
  readonly hangUp: AbortSignal;
  readonly record: WriteRecord;
  readonly tracer: Tracer;
  readonly clock: Clock;
  readonly errorReply: (error: HttpError) => HttpReply;
}

/** Sends the caller's PUT, with its `If-None-Match` only if `conditional`. */
export type SendLock = (conditional: boolean, call: StoreCall) => Promise<HttpReply>;

interface StoredLock {
  readonly body: Buffer;
  /** Absent if the object is not a lock that Terraform wrote. */
  readonly info: LockInfo | undefined;
}

/** Swift's own `If-None-Match` lets two racers win, so the lock is written only by the holder of the claim. */
export async function acquire(turn: LockTurn, id: string, send: SendLock): Promise<Sent<HttpReply>> {
  const { clock, call, runs, key } = turn;
  const claimed = await beforeSend(claimUnlessHeld(turn));
  if ('body' in claimed) {
    // An SDK sends the PUT again after a 503, and must not be refused for its own lock.
    const isOwn = claimed.info?.id === id && runs.sent.get(key) === id;
    return isOwn ? confirmLock(turn, id, await send(false, call)) : refuseHeld(turn, claimed);
  }
  // If this throws, the lock may still be on its way, so the claim is left to expire.
  const sent = await withTimeout(
    claimed.remainingMs(),
    [call.signal],
    (signal) => writeIfAbsent({ ...turn, call: { ...call, signal } }, claimed, id, send),
    clock,
  );
  if (sent.reply.status < 500) {
    await withTimeout(CLAIM_RELEASE_MS, [], (signal) => claimed.release({ ...call, signal }), clock);
  }
  return sent;
}

/** Terraform renews with a plain PUT, even a lock that has expired. Another run may have written the state by then. */
export async function renew(turn: LockTurn, id: string, send: SendLock): Promise<Sent<HttpReply>> {
  const stored = await beforeSend(readLock(turn));
  if (stored?.info?.id !== id) return refuseLost(turn, stored, 'the lock was not renewed');
  const reply = await send(false, turn.call);
  if (reply.status === 202) return dropped(turn);
  if (succeeded(reply)) turn.runs.holds(turn.key, id);
  return outcomeOf(reply);
}

export async function release(turn: LockTurn, send: (call: StoreCall) => Promise<HttpReply>): Promise<Sent<HttpReply>> {
  const { runs, key, call } = turn;
  const expected = runs.seen.get(key);
  // A caller that has not read the lock is an operator's own tool, which may have the right to delete and not to read.
  const stored = await (expected === undefined ? readLock(turn).catch(() => undefined) : beforeSend(readLock(turn)));
  if (expected !== undefined && stored && stored.info?.id !== expected) {
    return refuseLost(turn, stored, 'the lock was not deleted');
  }
  const id = stored?.info?.id;
  if (stored) noteHolder(turn, stored);
  const reply = await send(call);
  if (!succeeded(reply) || id === undefined) return outcomeOf(reply);
  for (let deletes = 1; (await afterSend(readLock(turn)))?.info?.id === id; deletes++) {
    if (deletes === MAX_DELETES) throw new HttpError(503, `the lock is still there after ${MAX_DELETES} deletes`);
    const again = await send(call);
    if (!succeeded(again) && again.status !== 404) return outcomeOf(again);
  }
  runs.removed(key, id);
  return outcomeOf(reply);
}

/** Undefined if the run still holds the lock that it took. Otherwise, the refusal of its state write. */
export async function checkHolder(turn: LockTurn, id: string): Promise<Sent<HttpReply> | undefined> {
  const stored = await beforeSend(readLock(turn));
  if (stored?.info?.id !== id) return refuseLost(turn, stored, 'the state was not written');
  noteHolder(turn, stored);
  return undefined;
}

/** A Swift proxy whose clock lags drops a write and reports success, so the state's ETag is read back. */
export async function confirmState<Reply extends ReplyHead>(
  turn: LockTurn,
  stateName: string,
  reply: Reply,
  bodyMd5: string | undefined,
): Promise<Sent<Reply | HttpReply>> {
  if (!succeeded(reply)) return outcomeOf(reply);
  const stored = await afterSend(turn.store.stat(stateName, turn.call));
  if (!succeeded(stored) && stored.status !== 404) {
    throw new HttpError(503, `cannot read the write back: the upstream answered ${stored.status}${MAY_BE_APPLIED}`);
  }
  const written = etagOf(reply) ?? bodyMd5;
  return succeeded(stored) && written !== undefined && written === etagOf(stored) ? outcomeOf(reply) : dropped(turn);
}

export function outcomeOf<Reply extends ReplyHead>(reply: Reply): Sent<Reply> {
  return { status: succeeded(reply) ? 'applied' : 'failed', reply };
}

/** The lock is read before each attempt, so a loser hears of the winner as soon as there is one. */
async function claimUnlessHeld(turn: LockTurn): Promise<ClaimedTurn | StoredLock> {
  const claimant = new Claimant(turn.store, turn.lockName, turn.clock);
  const span = turn.tracer.startSpan('specgate.claim', {}, turn.call.context);
  const call = { ...turn.call, context: trace.setSpan(turn.call.context, span) };
  let result = 'failed';
  try {
    for (let attempts = 1; ; attempts++) {
      const stored = await readLock({ ...turn, call });
      if (stored) {
        result = 'held';
        return stored;
      }
      if (turn.hangUp.aborted) throw new NotSent('hung-up', 'the caller hung up while waiting for the claim');
      span.setAttribute('specgate.claim.attempts', attempts);
      const attempt = await claimant.attempt(call);
      if (typeof attempt !== 'string') {
        result = 'won';
        return attempt;
      }
      if (attempt !== 'busy') span.addEvent(`claim ${attempt}`);
      call.signal.throwIfAborted();
    }
  } catch (error) {
    if (!call.signal.aborted) throw error;
    throw new NotSent(
      'no-lock',
      "the lock's claim was not won in time (--write-timeout): the store is slow or contended, or its clocks differ",
    );
  } finally {
    span.setAttribute('specgate.claim.result', result).end();
  }
}

async function writeIfAbsent(
  turn: LockTurn,
  claimed: ClaimedTurn,
  id: string,
  send: SendLock,
): Promise<Sent<HttpReply>> {
  // A replica that missed the last release answers 412, and the S3 API answers 501 to any conditional PUT.
  for (let conditional = true; ; conditional = false) {
    const stored = await beforeSend(readLock(turn));
    if (stored) return refuseHeld(turn, stored);
    if (claimed.remainingMs() <= 0) throw new NotSent('no-lock', 'the claim ran out before the lock could be written');
    // The caller would never release a lock that it did not hear of.
    if (turn.hangUp.aborted) return outcomeOf(turn.errorReply(new HttpError(400, 'the caller hung up')));
    turn.runs.sent.set(turn.key, id);
    const reply = await send(conditional, turn.call);
    if (!conditional || (reply.status !== 412 && reply.status !== 501)) return confirmLock(turn, id, reply);
  }
}

async function confirmLock(turn: LockTurn, id: string, reply: HttpReply): Promise<Sent<HttpReply>> {
  if (!succeeded(reply)) return outcomeOf(reply);
  const stored = await afterSend(readLock(turn));
  if (!stored) return dropped(turn);
  if (stored.info?.id !== id) return refuseHeld(turn, stored);
  noteHolder(turn, stored);
  turn.runs.holds(turn.key, id);
  return outcomeOf(reply);
}

async function readLock({ store, lockName, call }: LockTurn): Promise<StoredLock | undefined> {
  const body = await readNewest(store, lockName, call);
  return body && { body, info: parseLock(body) };
}

/** The PUT is not sent, because a versioned container archives the lock even for a PUT that it then refuses. */
function refuseHeld(turn: LockTurn, stored: StoredLock): Sent<HttpReply> {
  noteHolder(turn, stored);
  turn.runs.refused(turn.key, stored.body);
  const conflict = 'another run holds the state lock';
  return { status: 'failed', conflict, reply: turn.errorReply(new HttpError(412, conflict)) };
}

function refuseLost(turn: LockTurn, stored: StoredLock | undefined, consequence: string): Sent<HttpReply> {
  if (stored) noteHolder(turn, stored);
  const cause = stored ? 'another run holds it now' : 'it has expired or was removed';
  const conflict = `this run has lost its state lock: ${cause}; ${consequence}`;
  return { status: 'failed', conflict, reply: turn.errorReply(new HttpError(409, conflict)) };
}

function dropped(turn: LockTurn): Sent<HttpReply> {
  const reason =
    'the store accepted the write, but does not show it: a newer write replaced it, or the clocks of its proxies differ';
  turn.record.note('reason', reason);
  return outcomeOf(turn.errorReply(new HttpError(503, reason)));
}

function noteHolder({ record }: LockTurn, { info }: StoredLock): void {
  if (info) record.note('lock.id', truncate(info.id));
  if (info?.who) record.note('lock.holder', truncate(info.who));
  if (info?.operation) record.note('lock.operation', truncate(info.operation));
}

function etagOf({ headers }: ReplyHead): string | undefined {
  return header(headers, 'etag')?.replaceAll('"', '').toLowerCase() || undefined;
}

/** A lock whose state is unknown is never granted, renewed or relied on. */
function beforeSend<T>(sideRequest: Promise<T>): Promise<T> {
  return sideRequest.catch((error: unknown) => {
    throw error instanceof HttpError ? new NotSent('no-lock', `cannot check the state lock: ${causeOf(error)}`) : error;
  });
}

function afterSend<T>(sideRequest: Promise<T>): Promise<T> {
  return sideRequest.catch((error: unknown) => {
    if (!(error instanceof HttpError || error instanceof Denied)) throw error;
    throw new HttpError(503, `cannot read the write back: ${causeOf(error)}${MAY_BE_APPLIED}`);
  });
}

/** The doubt about a side request is not a doubt about the caller's write. */
function causeOf({ message }: Error): string {
  return message.replace(MAY_BE_APPLIED, '');
}
