// The locks of one deploy, as one: a lease in each place that it writes to.
import { NotSent } from '../guard/contract.ts';
import { type Deps, inSpan } from './deps.ts';
import { CALL_TIMEOUT_MS, type Lease, withPatience } from './lease.ts';
import type { LockStore } from './lock-contract.ts';
import { describeLock, type LockRequest, LockTimeout, LockWait } from './lock-wait.ts';

export interface LockPlan extends Omit<LockRequest, 'store'> {
  /** Locked before the command, in this order, which must be the same for every `run`. */
  readonly stores: readonly LockStore[];
}

/** The locks of a dead deploy expire within a few seconds of each other. */
export const SIBLING_LOCK_MS = 30_000;

export class Locks {
  readonly #plan: LockPlan | undefined;
  readonly #deps: Deps;
  readonly #leases = new Map<LockStore, Lease>();
  readonly #lost = new AbortController();
  #stop = new AbortController().signal;
  #requests = 0;
  /** Settles when every `extend` so far has. Absent before the first. */
  #extending: Promise<unknown> | undefined;
  /** Settles when the lock that replaces one which we gave up is ours, or was denied. */
  #moving: Promise<unknown> | undefined;
  #denial: string | undefined;
  #wasBusy = false;

  /** Without a plan, the deploy takes no lock. */
  constructor(plan: LockPlan | undefined, deps: Deps) {
    this.#plan = plan;
    this.#deps = deps;
  }

  /** The places in which a lock is held now. */
  get stores(): LockStore[] {
    return [...this.#leases.keys()];
  }

  /** Fires when a lock is no longer ours. Nothing is written or undone after that. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Why `extend` did not get a lock. The deploy then fails, and is undone under the locks that it has. */
  get denial(): string | undefined {
    return this.#denial;
  }

  /** Whether `acquire` had to wait. If the holder had died, its last write may still be on its way. */
  get wasBusy(): boolean {
    return this.#wasBusy;
  }

  /** Before the command. If it resolves to false, it has told the user why. */
  async acquire(stop: AbortSignal): Promise<boolean> {
    const plan = this.#plan;
    if (!plan) return true;
    const { clock, progress } = this.#deps;
    this.#stop = stop;
    const onQueued = async (): Promise<void> => void (this.#wasBusy = true);
    for (let store of plan.stores) {
      try {
        await this.#take({ ...plan, store }, stop, onQueued).catch(async (error: unknown) => {
          const other = await withPatience(clock, CALL_TIMEOUT_MS, stop, async (signal) =>
            store.fallback?.(error, plan.name, signal),
          );
          if (!other) throw error;
          store = other;
          await this.#take({ ...plan, store }, stop, onQueued);
        });
      } catch (error) {
        const lock = describeLock({ ...plan, store });
        progress.say(`did not get the lock ${lock}: ${(error as Error).message}; the command was not started`);
        return false;
      }
    }
    return true;
  }

  /**
   * Before a write to this place. Only the place of the first write is waited for: two deploys that had written, and
   * waited for each other's place, would both be stuck half done. With `patienceMs`, any place is waited for
   * that long. Rejects with NotSent.
   */
  extend(store: LockStore, stop: AbortSignal, patienceMs?: number): Promise<void> {
    const plan = this.#plan;
    if (!plan) return Promise.resolve();
    const earlier = this.#extending;
    const isFirst = !earlier && patienceMs === undefined;
    const request = { ...plan, store, timeoutMs: isFirst ? plan.timeoutMs : (patienceMs ?? 0) };
    const extending = Promise.resolve(earlier).then(() => this.#extendNow(request, isFirst, stop));
    this.#extending = extending.catch(() => undefined);
    return extending;
  }

  /** Resolves if the locks are sure to be ours for long enough to send a write. Otherwise it rejects with NotSent. */
  async confirm(): Promise<void> {
    await this.#moving;
    // One lease may grow stale while another is waited for.
    const leases = [...this.#leases.values()];
    for (const lease of leases.length > 1 ? [...leases, ...leases] : leases) await lease.confirm();
    if (this.#moving && this.#leases.size === 0) throw new NotSent('no-lock', 'the deploy has no lock');
  }

  /** Resolves to whether the locks were ours to the end. */
  async release(): Promise<boolean> {
    await this.#extending;
    const kept = await Promise.all([...this.#leases.values()].map((lease) => lease.release(this.#stop)));
    return !kept.includes(false) && !this.lost.aborted;
  }

  async #extendNow(request: LockRequest, isFirst: boolean, stop: AbortSignal): Promise<void> {
    if (this.#denial) throw new NotSent('no-lock', this.#denial);
    if (this.stores.some(({ place }) => place === request.store.place)) return;
    try {
      await this.#take(request, stop, isFirst ? () => this.#makeWayFor(request) : undefined);
    } catch (error) {
      if (stop.aborted) throw new NotSent('shutting-down', 'the deploy has ended');
      const cause =
        error instanceof LockTimeout && !isFirst
          ? `${error.obstacle}; a deploy waits only for the namespace of its first job`
          : (error as Error).message;
      this.#denial = `the lock ${describeLock(request)} was not had (${cause})`;
      throw new NotSent('no-lock', this.#denial);
    }
  }

  /** Gives up each lock that the holder of the awaited one may wait for. No job has been written under it yet. */
  async #makeWayFor(awaited: LockRequest): Promise<void> {
    for (const [store, lease] of this.#leases) {
      if (awaited.store.comesAfter?.(store) !== false) continue;
      this.#moving = this.#extending;
      this.#leases.delete(store);
      this.#deps.progress.say(`giving up the lock ${describeLock({ ...awaited, store })}, where no job was written`);
      if (!(await lease.release(this.#stop))) this.#lost.abort();
    }
  }

  async #take(request: LockRequest, stop: AbortSignal, onQueued?: () => Promise<void>): Promise<void> {
    const { clock, progress } = this.#deps;
    // Nomad keeps one timer for each lock id, whatever the namespace, so no two locks may share an id.
    const id = this.#requests++ === 0 ? request.holder.id : `${request.holder.id}~${this.#requests}`;
    const wait = new LockWait({ ...request, holder: { ...request.holder, id } }, clock, progress, stop);
    const lease = await inSpan('specgate.lock', this.#deps, () => wait.acquire(onQueued));
    if (lease.lost.aborted) this.#lost.abort();
    lease.lost.addEventListener('abort', () => this.#lost.abort());
    this.#leases.set(request.store, lease);
  }
}

/**
 * Undefined if the action was not begun. The user has then been told why. `catchUp` sees to what earlier holders have
 * left. It runs beside the action, unless a holder has only just gone: the action must not read what may yet change.
 */
export async function withLock<T>(
  locks: Locks,
  stop: AbortSignal,
  action: () => Promise<T>,
  catchUp?: () => Promise<unknown> | undefined,
): Promise<{ readonly result: T; readonly keptLocks: boolean } | undefined> {
  const isHeld = await locks.acquire(stop);
  const catchingUp = isHeld && !stop.aborted ? catchUp?.()?.catch(() => undefined) : undefined;
  if (locks.wasBusy) await catchingUp;
  try {
    if (isHeld && !stop.aborted) return { result: await action(), keptLocks: await locks.release() };
  } catch (error) {
    // A standing sidecar lives on, and would renew the lock for ever.
    await locks.release();
    throw error;
  }
  await locks.release();
  return undefined;
}
