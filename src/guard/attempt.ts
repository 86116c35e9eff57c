// One write during its turn: send it, and each time that it is refused as stale, read, decide and perhaps send again.
import { same } from '../spec/compare.ts';
import { type Decision, decide, type Policy, type Snapshot } from './decide.ts';
import type { Json } from '../json/value.ts';
import {
  NotSent,
  Postponed,
  type Precondition,
  type Comparison,
  type Result,
  type Sent,
  type Write,
  type WriteObserver,
} from './contract.ts';

/** A request that the precondition has made conditional on a newer version. */
export interface Rewritten {
  readonly version: string;
  readonly request: unknown;
}

export interface Sender<Reply = unknown> {
  /** Fires when the write has held its turn for too long. */
  readonly deadline: AbortSignal;
  /** Sends once, unchanged unless `rewritten` is given. `riders` observe the other writes whose edits it carries. */
  send(rewritten?: Rewritten, riders?: readonly WriteObserver[]): Promise<Sent<Reply>>;
  /** Acknowledges the write with this reply, and sends nothing. */
  skip(reply: Reply): Promise<Sent<Reply>>;
}

type Ruling = Pick<Result<unknown>, 'outcome' | 'paths' | 'reason' | 'kept'>;

/** What to do with a write next. One that is sent without `rewritten` goes as it came. */
type Move<Reply> =
  | { readonly action: 'refuse'; readonly ruling: Ruling }
  | { readonly action: 'acknowledge'; readonly ruling: Ruling; readonly reply: Reply }
  | { readonly action: 'send'; readonly ruling: Ruling; readonly rewritten?: Rewritten };

const FORWARDED: Ruling = { outcome: 'forwarded', paths: [] };
const OUT_OF_ATTEMPTS: Ruling = { outcome: 'conflict', paths: [] };
const AS_IT_CAME: Move<never> = { action: 'send', ruling: FORWARDED };

/** `readInTurn` was read during this turn, before any send. With it, a send that is known to be stale is skipped. */
export async function attempt<Reply>(
  write: Write<Reply>,
  sender: Sender<Reply>,
  sendsLeft: number,
  readInTurn: Snapshot | undefined,
): Promise<Result<Reply>> {
  const { precondition } = write;
  const { deadline } = sender;
  if (!precondition) {
    if (write.keepUnchecked) return attemptUnchecked(write.keepUnchecked.bind(write), sender, sendsLeft);
    const sent = await sender.send();
    return sent.conflict
      ? { ...sent, outcome: 'conflict', paths: [], reason: sent.conflict }
      : { ...sent, ...FORWARDED };
  }
  const readsFirst = precondition.amend !== undefined || precondition.keep !== undefined;
  const current = readInTurn ?? (readsFirst ? await readFirst(write, deadline) : undefined);

  // Reserve the last attempt for the original request, so that a caller who fails gets the upstream's own error.
  if (current && current.version !== precondition.version && sendsLeft > 1) {
    const move = await nextMove(write, precondition, current, deadline);
    if (move.action === 'acknowledge' && move.ruling.outcome === 'skipped')
      return { ...(await sender.skip(move.reply)), ...move.ruling };
    if (move.action === 'send') {
      const sent = await sender.send(move.rewritten);
      if (sent.status !== 'stale') return { ...sent, ...move.ruling };
      sendsLeft--;
    }
  }

  const own = readsFirst ? await ownMove(write, precondition, current, deadline) : AS_IT_CAME;
  if (own.action === 'acknowledge') return { ...(await sender.skip(own.reply)), ...own.ruling };
  const firstReply = await sender.send(own.action === 'send' ? own.rewritten : undefined);
  if (firstReply.status !== 'stale') return { ...firstReply, ...own.ruling };
  for (sendsLeft--; sendsLeft > 0; sendsLeft--) {
    const move = await nextMove(write, precondition, await readCurrent(write, deadline), deadline);
    if (move.action === 'refuse') return { ...firstReply, ...move.ruling };
    if (move.action === 'acknowledge') return { ...(await sender.skip(move.reply)), ...move.ruling };
    const sent = await sender.send(move.rewritten);
    if (sent.status !== 'stale') return { ...sent, ...move.ruling };
  }
  return { ...firstReply, ...OUT_OF_ATTEMPTS };
}

/** The caller named no version, so a rival is no conflict: the write is only made again with the newer live values. */
async function attemptUnchecked<Reply>(
  keep: NonNullable<Write<Reply>['keepUnchecked']>,
  sender: Sender<Reply>,
  sendsLeft: number,
): Promise<Result<Reply>> {
  for (let sends = 1; ; sends++) {
    const { kept, ...rewritten } = await keep(sender.deadline).catch(cannotKeep);
    const sent = await sender.send(rewritten);
    if (sent.status !== 'stale') return { ...sent, ...FORWARDED, kept };
    if (sends >= sendsLeft) return { ...sent, ...OUT_OF_ATTEMPTS };
  }
}

function cannotKeep({ message }: Pick<Error, 'message'>): never {
  throw new NotSent('cannot-keep', `cannot keep the live values (--keep): ${message}`);
}

/** For a caller who keeps fields, a failed read ends the write, and says why. */
async function readFirst(write: Write<unknown>, deadline: AbortSignal): Promise<Snapshot | undefined> {
  if (!write.precondition?.keep) return readCurrent(write, deadline);
  const current = await write.precondition.current(deadline).catch(cannotKeep);
  write.observer.compared(current.version);
  return current;
}

/** Undefined if the read fails: the sidecar never guesses, and the read's own span records why. */
export async function readCurrent(write: Write<unknown>, deadline: AbortSignal): Promise<Snapshot | undefined> {
  const current = await write.precondition?.current(deadline).catch(() => undefined);
  if (current) write.observer.compared(current.version);
  return current;
}

/** The write at the version that its caller named, for a caller who asked that it be altered or skipped. */
async function ownMove<Reply>(
  { observer }: Write<Reply>,
  precondition: Precondition<Reply>,
  current: Snapshot | undefined,
  deadline: AbortSignal,
): Promise<Move<Reply>> {
  const { version, keep } = precondition;
  try {
    const spec = current && sentSpec(precondition, { base: current, current });
    if (current && spec !== undefined) {
      // A stale write is sent to fetch its refusal, so it must not be skipped. It still carries the kept values.
      const allowed = current.version === version ? precondition : { ...precondition, amend: undefined };
      return await finalMove(allowed, { spec, ruling: FORWARDED }, { ...current, version }, deadline);
    }
  } catch (error) {
    if (error instanceof Postponed) throw error;
    observer.comparisonFailed(error);
  }
  if (!keep) return AS_IT_CAME;
  return cannotKeep({ message: 'the spec in the request cannot be read' });
}

/** What to do about a stale write. */
async function nextMove<Reply>(
  { policy, observer }: Write<Reply>,
  precondition: Precondition<Reply>,
  current: Snapshot | undefined,
  deadline: AbortSignal,
): Promise<Move<Reply>> {
  const undecided = {
    action: 'refuse',
    ruling: { outcome: policy === 'strict' ? 'conflict' : 'unknown-base', paths: [] },
  } as const;
  const reading = current && (await withBase(policy, precondition, current, deadline).catch(() => undefined));
  if (!reading) return undecided;
  current = reading.current;
  try {
    const decision = await judge(policy, precondition, reading, deadline);
    if (decision.outcome === 'conflict' || decision.outcome === 'unknown-base')
      return { action: 'refuse', ruling: decision };
    const ruling = { outcome: decision.outcome, paths: decision.paths };
    const needsSpec = decision.outcome === 'merged' || precondition.amend || precondition.keep;
    const spec = needsSpec ? resultingSpec(decision, precondition, reading) : undefined;
    if (spec !== undefined) return await finalMove(precondition, { spec, ruling }, current, deadline);
    if (precondition.keep) return undecided;
    return { action: 'send', ruling, rewritten: { version: current.version, request: precondition.rewrite(current) } };
  } catch (error) {
    if (error instanceof Postponed) throw error;
    observer.comparisonFailed(error);
    return undecided;
  }
}

/** For a spec that may be written over `current`: applies what the caller asked for, and makes the request. */
async function finalMove<Reply>(
  precondition: Precondition<Reply>,
  allowed: { readonly spec: Json; readonly ruling: Ruling },
  current: Snapshot,
  deadline: AbortSignal,
): Promise<Move<Reply>> {
  const kept = precondition.keep?.(allowed.spec, current);
  const ruling = kept?.paths.length ? { ...allowed.ruling, kept: kept.paths } : allowed.ruling;
  const spec = kept?.spec ?? allowed.spec;

  const amendment = await precondition.amend?.(spec, current, deadline);
  if (amendment?.action === 'skip')
    return { action: 'acknowledge', ruling: { ...ruling, outcome: 'skipped', paths: [] }, reply: amendment.reply };
  const isMerged = ruling.outcome === 'merged';
  const reply = isMerged ? await precondition.acknowledge?.(spec, current, deadline) : undefined;
  if (reply !== undefined) return { action: 'acknowledge', ruling, reply };

  const altered = amendment?.spec ?? (isMerged || ruling.kept ? spec : undefined);
  if (altered === undefined && ruling.outcome === 'forwarded') return AS_IT_CAME;
  const request = precondition.rewrite(current, altered, ruling.outcome);
  return { action: 'send', ruling, rewritten: { version: current.version, request } };
}

/** The policy's decision, unless another possible base would give another result or the front objects. */
export async function judge(
  policy: Policy,
  precondition: Precondition,
  reading: Comparison,
  deadline: AbortSignal,
): Promise<Decision> {
  const decision = decide(policy, ownedBase(precondition, reading), reading.current, precondition);
  if (decision.outcome === 'conflict') return decision;
  const written = (decided: Decision, read: Comparison): Json | undefined => {
    const result = resultingSpec(decided, precondition, read);
    return result !== undefined && precondition.keep ? precondition.keep(result, read.current).spec : result;
  };
  const spec = (): Json | undefined => written(decision, reading);

  const otherPossibleBases = precondition.otherPossibleBases
    ? await precondition.otherPossibleBases(reading.current, deadline)
    : [];
  if (!otherPossibleBases) return { outcome: 'unknown-base', paths: [] };
  for (const later of otherPossibleBases) {
    const other = decide(policy, ownedBase(precondition, later), later.current, precondition);
    if (other.outcome === 'conflict') return other;
    if (decision.outcome === 'rebased' && other.outcome === 'rebased') continue;
    if (!same(spec(), written(other, later), precondition.shape)) {
      return { outcome: 'conflict', paths: decision.paths.length > 0 ? decision.paths : other.paths };
    }
  }

  const objection = await precondition.objection?.(spec, reading, deadline);
  return objection ? { outcome: 'conflict', ...objection } : decision;
}

/** The base with the live values in the fields that the caller keeps, so that a change there is no conflict. */
function ownedBase(precondition: Precondition, { base, current }: Comparison): Snapshot {
  if (!precondition.keep) return base;
  return { ...base, spec: precondition.keepInBase?.(base.spec, current) ?? precondition.keep(base.spec, current).spec };
}

/** The spec of a rebased or merged write, before any value is kept. Undefined if the client's body cannot be read. */
export function resultingSpec(decision: Decision, precondition: Precondition, reading: Comparison): Json | undefined {
  return decision.outcome === 'merged' ? decision.spec : sentSpec(precondition, reading);
}

function sentSpec(precondition: Precondition, { base, current }: Comparison): Json | undefined {
  return precondition.sent ? precondition.sent() : precondition.edit?.spec(base, current);
}

/** Both sides of a comparison, in the form that the policy compares. Undefined if the base is unknown. */
export async function withBase(
  policy: Policy,
  precondition: Precondition,
  current: Snapshot,
  deadline: AbortSignal,
): Promise<Comparison | undefined> {
  const base = await precondition.base(current, deadline);
  if (!base) return undefined;
  const reading = { base, current };
  return policy === 'merge' && precondition.forMerge ? precondition.forMerge(reading, deadline) : reading;
}
