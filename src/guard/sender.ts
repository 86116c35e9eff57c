// Every send of one turn goes through here, so that a lost lock stops it and a lost reply keeps the turn.
import type { Timer } from './turns.ts';
import { type Lock, LostReply, Refusal, type Sent, type Write, type WriteObserver } from './contract.ts';

/** A request that the precondition has made conditional on a newer version. */
interface Rewritten {
  readonly version: string;
  readonly request: unknown;
}

export class Sender<Reply> {
  /** Set if a send outlived its caller. It resolves when the next write may go. */
  unanswered: Promise<void> | undefined;
  readonly #write: Write<Reply>;
  readonly #lock: Lock | undefined;
  readonly #deadline: AbortSignal;
  readonly #timer: Timer;

  constructor(write: Write<Reply>, lock: Lock | undefined, deadline: AbortSignal, timer: Timer) {
    this.#write = write;
    this.#lock = lock;
    this.#deadline = deadline;
    this.#timer = timer;
  }

  /** `riders` observe the other writes whose edits the request carries. */
  async send(rewritten?: Rewritten, riders: readonly WriteObserver[] = []): Promise<Sent<Reply>> {
    if (this.#lock?.lost) throw new Refusal('no-lock', 'the lock on this object was lost to another sidecar');
    const { observer, precondition } = this.#write;
    for (const rider of riders) rider.joined(observer);
    for (const each of [observer, ...riders]) each.sending(rewritten?.version ?? precondition?.version);
    try {
      const sent = await this.#write.send(this.#deadline, rewritten?.request);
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
