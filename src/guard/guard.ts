// The one guard that all fronts share: gives each write its turn, and sees it through.
import type { Timer } from '../abort.ts';
import { attempt, readCurrent, type Rewritten, type Sender } from './attempt.ts';
import { coalesce, type Ticket } from './coalesce.ts';
import {
  type Interceptor,
  type Lock,
  LostReply,
  NotSent,
  objectKey,
  type Outgoing,
  Postponed,
  type Result,
  type Sent,
  type Write,
  type WriteObserver,
} from './contract.ts';
import type { Snapshot } from './decide.ts';
import { type Turn, type TurnLimits, Turns } from './turns.ts';

export interface GuardLimits extends TurnLimits {
  /** How long a write may hold its turn. */
  readonly writeTimeoutMs: number;
  /** How often a write may be sent, alone or in a batch, before its caller gets the upstream's refusal. */
  readonly maxAttempts: number;
}

export class Guard {
  /** Every send passes this. */
  intercept: Interceptor = (_write, send) => send();
  /** How many writes have ended in a version conflict that reading again would settle. */
  conflicts = 0;
  readonly #turns: Turns<Ticket>;
  readonly #limits: GuardLimits;
  readonly #timer: Timer;
  readonly #postponed = new Set<AbortController>();
  #closed: NotSent | undefined;

  constructor(limits: GuardLimits, timer: Timer) {
    this.#turns = new Turns(limits, timer);
    this.#limits = limits;
    this.#timer = timer;
  }

  get queueDepth(): number {
    return this.#turns.depth;
  }

  /** Rejects with NotSent if the write was not sent, or with what `send` threw. */
  async write<Reply>(write: Write<Reply>): Promise<Result<Reply>> {
    try {
      const result = await this.#writeUntilFinal(write);
      write.observer.finished(result);
      // A conflict with a reason protects the cluster from the write itself, and must not be got round by a retry.
      if (result.status === 'stale' && !result.reason) this.conflicts++;
      if (result.outcome !== 'conflict') return result;
      return { ...result, rivals: write.observer.nameRivals?.(result.paths) };
    } catch (error) {
      write.observer.failed(error);
      throw error;
    }
  }

  /** For a write that takes no turn, such as a create. */
  async sendAtOnce<Reply>(
    write: Outgoing,
    observer: WriteObserver,
    send: () => Promise<Sent<Reply>>,
  ): Promise<Sent<Reply>> {
    observer.sending(undefined);
    const sent = await this.intercept(write, send).catch((error: unknown) => {
      observer.failed(error);
      throw error;
    });
    observer.finished({ ...sent, outcome: 'forwarded', paths: [] });
    return sent;
  }

  /** Starts no more writes. Those that hold a turn carry on. */
  close(): void {
    this.#closed = new NotSent('shutting-down', 'the sidecar is shutting down');
    this.#turns.refuseWaiting(this.#closed);
    for (const waiting of this.#postponed) waiting.abort(this.#closed);
  }

  async #writeUntilFinal<Reply>(write: Write<Reply>): Promise<Result<Reply>> {
    // Tickets of all fronts share a queue, so their reply types are erased. A batch never spans two fronts.
    const once = (): Promise<Result<Reply>> =>
      this.#inTurn({ write, sendsLeft: this.#limits.maxAttempts }) as Promise<Result<Reply>>;
    let result = await once().catch((error: unknown) => {
      if (!(error instanceof Postponed)) throw error;
      return this.#afterPostponing(error, write.hangUp, once);
    });
    try {
      while (result.status === 'invalid' && (await write.again?.(result.reply))) result = await once();
    } catch (error) {
      // It did not get another turn, so the upstream's last refusal stands.
      if (!(error instanceof NotSent)) throw error;
    }
    return result;
  }

  /** Waits without a turn and tries again, as often as the write is postponed within one --max-wait. */
  async #afterPostponing<T>(first: Postponed, hangUp: AbortSignal, once: () => Promise<T>): Promise<T> {
    const { maxWaitMs } = this.#limits;
    const waiting = new AbortController();
    const cause = `${first.message} held this object for ${maxWaitMs / 1000} s (--max-wait)`;
    const cancelTimer = this.#timer(maxWaitMs, () => waiting.abort(new NotSent('wait-timeout', cause)));
    const onHangUp = (): void => waiting.abort(new NotSent('hung-up', 'the caller hung up while its write waited'));
    hangUp.addEventListener('abort', onHangUp);
    if (hangUp.aborted) onHangUp();
    if (this.#closed) waiting.abort(this.#closed);
    this.#postponed.add(waiting);
    try {
      for (let postponed = first; ; ) {
        // A wait that fails ends early, and the next turn finds out whether the write must still wait.
        await postponed.until(waiting.signal).catch(() => undefined);
        waiting.signal.throwIfAborted();
        try {
          return await once();
        } catch (error) {
          if (!(error instanceof Postponed)) throw error;
          postponed = error;
        }
      }
    } finally {
      cancelTimer();
      hangUp.removeEventListener('abort', onHangUp);
      this.#postponed.delete(waiting);
    }
  }

  async #inTurn(ticket: Ticket): Promise<Result<unknown> | undefined> {
    if (this.#closed) throw this.#closed;
    const { write } = ticket;
    const key = objectKey(write.object);
    const holder = this.#turns.holder(key);
    if (holder) write.observer.queued(holder.write.observer);
    const turn = await this.#turns.take(key, ticket, write.hangUp);
    if (!turn) return ticket.batchResult;

    const deadline = new AbortController();
    const cancelTimer = write.streams ? undefined : this.#timer(this.#limits.writeTimeoutMs, () => deadline.abort());
    let lock = ticket.passedLock;
    let sender: TurnSender<unknown> | undefined;
    const release = async (): Promise<void> => {
      const next = lock && turn.next();
      const isWantedNext = next?.write.lock !== undefined;
      if (next && isWantedNext && lock?.mayPassOn) next.passedLock = lock;
      // A lock that cannot be released expires by itself, and must not turn an applied write into an error.
      else await lock?.release(isWantedNext).catch(() => undefined);
      turn.release();
    };
    try {
      lock ??= await write.lock?.(deadline.signal);
      sender = new TurnSender(write, lock, deadline.signal, this.#timer, this.intercept);
      write.observer.started();
      return await this.#run(ticket, turn, sender);
    } finally {
      cancelTimer?.();
      if (sender?.unanswered) void sender.unanswered.then(release);
      else await release();
    }
  }

  async #run(ticket: Ticket, turn: Turn<Ticket>, sender: Sender): Promise<Result<unknown>> {
    const { write } = ticket;
    let current: Snapshot | undefined;
    // After a wait the version has most likely moved, so reading first saves a send.
    if (turn.waited && write.policy === 'merge') {
      if (write.precondition?.batch && !ticket.alone) {
        const coalesced = await coalesce(ticket, turn, sender, this.#timer);
        if ('result' in coalesced) return coalesced.result;
        current = coalesced.current;
      } else {
        current = await readCurrent(write, sender.deadline);
      }
    }
    return attempt(write, sender, ticket.sendsLeft, current);
  }
}

/** Every send of one turn goes through here, so that a lost lock stops it and a lost reply keeps the turn. */
class TurnSender<Reply> implements Sender<Reply> {
  /** Set if a send outlived its caller. It resolves when the next write may go. */
  unanswered: Promise<void> | undefined;
  readonly deadline: AbortSignal;
  readonly #write: Write<Reply>;
  readonly #lock: Lock | undefined;
  readonly #timer: Timer;
  readonly #intercept: Interceptor;

  constructor(
    write: Write<Reply>,
    lock: Lock | undefined,
    deadline: AbortSignal,
    timer: Timer,
    intercept: Interceptor,
  ) {
    this.#intercept = intercept;
    this.#write = write;
    this.#lock = lock;
    this.deadline = deadline;
    this.#timer = timer;
  }

  async send(rewritten?: Rewritten, riders: readonly WriteObserver[] = []): Promise<Sent<Reply>> {
    if (this.#lock?.lost) throw new NotSent('no-lock', 'the lock on this object was lost to another sidecar');
    const [write, deadline] = [this.#write, this.deadline];
    const { observer, precondition } = write;
    for (const rider of riders) rider.joined(observer);
    for (const each of [observer, ...riders]) each.sending(rewritten?.version ?? precondition?.version);
    try {
      const request = write.prepare ? await write.prepare(deadline, rewritten?.request) : rewritten?.request;
      const sent = await this.#intercept(this.#outgoing(request), () => write.send(deadline, request));
      if (sent.lost) await this.#afterLostReply();
      return sent;
    } catch (error) {
      if (!(error instanceof LostReply)) throw error;
      if (error.pending) {
        this.unanswered = error.pending.then(
          (sent) => (sent.lost ? this.#outlast() : undefined),
          () => this.#outlast(),
        );
      } else {
        await this.#afterLostReply();
      }
      throw error.cause;
    }
  }

  skip(reply: Reply): Promise<Sent<Reply>> {
    return this.#intercept({ ...this.#outgoing(), isSkipped: true }, async () => ({ status: 'applied', reply }));
  }

  #outgoing(request?: unknown): Outgoing {
    const { object, isUndo } = this.#write;
    return { cluster: object.cluster, request: this.#write.describe?.(request), isUndo, signal: this.deadline };
  }

  async #afterLostReply(): Promise<void> {
    if (this.#write.untilAnswering) this.unanswered = this.#outlast();
    // The caller waits too, so that its next read shows whether the write was applied.
    await this.#hold();
  }

  /** Resolves when a write whose reply was lost can no longer be on its way into the store. */
  async #outlast(): Promise<void> {
    await this.#write.untilAnswering?.();
    await this.#hold();
  }

  async #hold(): Promise<void> {
    const holdMs = this.#write.holdAfterLostReplyMs;
    if (holdMs !== undefined) await new Promise<void>((resolve) => this.#timer(holdMs, resolve));
  }
}
