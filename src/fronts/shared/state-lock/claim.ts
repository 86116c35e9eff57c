// The timed claim: how sidecars that share nothing but the store agree on who may take a lock next.
//
// A sidecar writes its claim only if it found none, and within SETTLE_MS of looking. So after a wait of SETTLE_MS every
// rival's claim has landed, all rivals read the same one, and its writer has the turn. The times are part of the format.
import { randomUUID } from 'node:crypto';
import { type Clock, sleep } from '../../../abort.ts';
import { type ObjectStore, readNewest, sideFailure, type StoreCall, succeeded } from './store.ts';

const FORMAT = 1;
const SETTLE_MS = 2_000;
/** Allows for clocks that run at slightly different rates. */
const SETTLE_MARGIN_MS = 100;
const EXPIRY_SECONDS = 15;
/** Swift rounds an expiry down to a whole second, so the turn ends well before the claim does. */
const TURN_MS = 13_000;
const POLL_MS = 200;

/** The right to write the lock, for a limited time. */
export interface ClaimedTurn {
  remainingMs(): number;
  /** Lets the next sidecar go. It never rejects, since a claim expires by itself. */
  release(call: StoreCall): Promise<void>;
}

/**
 * Both backends list workspaces by the start of a name, and the swift backend fails on a workspace that holds only a
 * claim. So claims have a folder of their own.
 */
function claimName(lockName: string): string {
  return `specgate-claims/${lockName}.claim`;
}

/** One caller's attempts at one lock's claim. */
export class Claimant {
  readonly #store: ObjectStore;
  readonly #name: string;
  readonly #clock: Clock;
  /** The claim that was last in the way, and how long ago it was first read. */
  #obstacle: { readonly claim: Buffer; readonly ageMs: () => number } | undefined;

  constructor(store: ObjectStore, lockName: string, clock: Clock) {
    this.#store = store;
    this.#name = claimName(lockName);
    this.#clock = clock;
  }

  /** Resolves to the turn, or after a pause to the reason why this attempt did not get it. */
  async attempt(call: StoreCall): Promise<ClaimedTurn | 'busy' | 'slow' | 'lost'> {
    const elapsedMs = stopwatch(this.#clock);
    if (this.#isInTheWay(await readNewest(this.#store, this.#name, call))) {
      await sleep(this.#clock, POLL_MS * (1 + this.#clock.random()), call.signal);
      return 'busy';
    }
    // A claim that is already late would only stand in everyone's way until it expired.
    if (elapsedMs() > SETTLE_MS / 2) return 'slow';

    const claim = Buffer.from(JSON.stringify({ format: FORMAT, claim: randomUUID() }));
    const reply = await this.#store.put(this.#name, claim, EXPIRY_SECONDS, call);
    if (!succeeded(reply)) throw sideFailure(reply);
    // A late claim may have replaced a winner's, so its writer must neither use it nor clear it.
    if (elapsedMs() > SETTLE_MS) return 'slow';

    await sleep(this.#clock, SETTLE_MS + SETTLE_MARGIN_MS, call.signal);
    call.signal.throwIfAborted();
    const stored = await readNewest(this.#store, this.#name, call);
    if (!stored?.equals(claim)) return 'lost';
    const remainingMs = (): number => TURN_MS - elapsedMs();
    return { remainingMs, release: (releaseCall) => this.#release(remainingMs(), releaseCall).catch(() => undefined) };
  }

  /** A claim of any format counts. One that outlives its expiry does not, since a store may ignore `X-Delete-After`. */
  #isInTheWay(claim: Buffer | undefined): boolean {
    if (!claim?.length) return false;
    if (!this.#obstacle?.claim.equals(claim)) this.#obstacle = { claim, ageMs: stopwatch(this.#clock) };
    return this.#obstacle.ageMs() <= EXPIRY_SECONDS * 1000;
  }

  async #release(remainingMs: number, call: StoreCall): Promise<void> {
    // After the turn's end, the claim that is there may be another sidecar's.
    if (remainingMs <= 0) return;
    // The claim is emptied and not deleted, because a versioned container would bring back a loser's claim.
    await this.#store.put(this.#name, Buffer.alloc(0), EXPIRY_SECONDS, call);
    await this.#store.deleteOldVersions?.(this.#name, call);
  }
}

/** The monotonic clock stands still while a machine is suspended, so the wall clock counts too. */
function stopwatch(clock: Clock): () => number {
  const monotonicMs = clock.monotonicMs();
  const wallMs = clock.wallMs();
  return () => Math.max(clock.monotonicMs() - monotonicMs, clock.wallMs() - wallMs);
}
