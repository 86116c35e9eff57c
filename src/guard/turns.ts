// One write per object at a time, first come first served. Every queue has a capacity and a longest wait.
import type { Timer } from '../abort.ts';
import { NotSent } from './contract.ts';

export interface TurnLimits {
  readonly maxQueue: number;
  readonly maxWaitMs: number;
}

export interface Turn<Ticket> {
  readonly waited: boolean;
  /**
   * Claims the waiters at the head of the queue, for as long as `accept` takes them. They cannot leave while they are
   * claimed, because their edits may be on their way upstream. A claim ends with the turn at the latest.
   */
  claim(accept: (ticket: Ticket, claimedSoFar: number) => boolean): Ticket[];
  /** Ends the claims on all but the first `count` waiters. */
  keepClaims(count: number): void;
  /** Takes the claimed waiters out of the queue: the holder did their work. */
  dismissClaimed(): void;
  /** Ends all claims, and gives the waiter that would get the turn if it were released now. */
  next(): Ticket | undefined;
  release(): void;
}

interface Waiter<Ticket> {
  readonly ticket: Ticket;
  claimed: boolean;
  /** Why it would have left, had it not been claimed. */
  leaving?: NotSent;
  settle(result: Turn<Ticket> | NotSent | undefined): void;
}

interface Queue<Ticket> {
  holder: Ticket;
  /** Not a Set, whose old tables would keep every write alive until a full garbage collection. */
  waiters: readonly Waiter<Ticket>[];
}

export class Turns<Ticket> {
  readonly #queues = new Map<string, Queue<Ticket>>();
  readonly #limits: TurnLimits;
  readonly #timer: Timer;

  constructor(limits: TurnLimits, timer: Timer) {
    this.#limits = limits;
    this.#timer = timer;
  }

  /** How many writes are waiting, over all objects. */
  get depth(): number {
    let depth = 0;
    for (const queue of this.#queues.values()) depth += queue.waiters.length;
    return depth;
  }

  holder(key: string): Ticket | undefined {
    return this.#queues.get(key)?.holder;
  }

  /** Resolves to the turn, or to undefined if a holder dismissed this ticket. Rejects with NotSent. */
  async take(key: string, ticket: Ticket, hangUp: AbortSignal): Promise<Turn<Ticket> | undefined> {
    const queue = this.#queues.get(key);
    if (queue) return this.#wait(queue, ticket, hangUp);
    const fresh: Queue<Ticket> = { holder: ticket, waiters: [] };
    this.#queues.set(key, fresh);
    return this.#turn(key, fresh, false);
  }

  /** Refuses every write that is still waiting. */
  refuseWaiting(notSent: NotSent): void {
    for (const queue of this.#queues.values()) for (const waiter of queue.waiters) leave(waiter, notSent);
  }

  #wait(queue: Queue<Ticket>, ticket: Ticket, hangUp: AbortSignal): Promise<Turn<Ticket> | undefined> {
    const { maxQueue, maxWaitMs } = this.#limits;
    if (queue.waiters.length >= maxQueue) {
      throw new NotSent('queue-full', `${maxQueue} writes are already waiting for this object (--max-queue)`);
    }
    return new Promise((resolve, reject) => {
      const onHangUp = (): void =>
        leave(waiter, new NotSent('hung-up', 'the caller hung up while waiting for its turn'));
      const cancelTimer = this.#timer(maxWaitMs, () =>
        leave(
          waiter,
          new NotSent('wait-timeout', `earlier writes held this object for ${maxWaitMs / 1000} s (--max-wait)`),
        ),
      );
      const waiter: Waiter<Ticket> = {
        ticket,
        claimed: false,
        settle(result) {
          queue.waiters = queue.waiters.filter((other) => other !== waiter);
          cancelTimer();
          hangUp.removeEventListener('abort', onHangUp);
          if (result instanceof NotSent) reject(result);
          else resolve(result);
        },
      };
      queue.waiters = [...queue.waiters, waiter];
      if (hangUp.aborted) onHangUp();
      else hangUp.addEventListener('abort', onHangUp);
    });
  }

  #turn(key: string, queue: Queue<Ticket>, waited: boolean): Turn<Ticket> {
    const keepClaims = (count: number): void => {
      let position = 0;
      for (const waiter of queue.waiters) {
        if (!waiter.claimed) break;
        if (position++ < count) continue;
        waiter.claimed = false;
        if (waiter.leaving) waiter.settle(waiter.leaving);
      }
    };
    return {
      waited,
      claim(accept) {
        const claimed: Ticket[] = [];
        for (const waiter of queue.waiters) {
          if (!accept(waiter.ticket, claimed.length)) break;
          waiter.claimed = true;
          claimed.push(waiter.ticket);
        }
        return claimed;
      },
      keepClaims,
      dismissClaimed() {
        for (const waiter of queue.waiters) if (waiter.claimed) waiter.settle(undefined);
      },
      next() {
        keepClaims(0);
        return queue.waiters[0]?.ticket;
      },
      release: () => {
        keepClaims(0);
        const [next] = queue.waiters;
        if (next) {
          queue.holder = next.ticket;
          next.settle(this.#turn(key, queue, true));
        } else {
          this.#queues.delete(key);
        }
      },
    };
  }
}

function leave<Ticket>(waiter: Waiter<Ticket>, notSent: NotSent): void {
  if (waiter.claimed) waiter.leaving ??= notSent;
  else waiter.settle(notSent);
}
