// The locks of one deploy, as one: a lease in each place that it writes to.
import { type Deps, inSpan } from './deps.ts';
import { acquireLease, type Lease, type LockRequest } from './lease.ts';
import type { LockStore } from './lock-contract.ts';

export class Locks {
  readonly #requests: readonly LockRequest[];
  readonly #deps: Deps;
  readonly #leases: Lease[] = [];
  readonly #lost = new AbortController();

  /** The requests are taken in this order, which must be the same for every `run`. */
  constructor(requests: readonly LockRequest[], deps: Deps) {
    this.#requests = requests;
    this.#deps = deps;
  }

  /** Whether this deploy takes a lock at all. */
  get areWanted(): boolean {
    return this.#requests.length > 0;
  }

  /** Fires when a lock is no longer ours. Nothing is written or undone after that. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Why `extend` did not get a lock. The deploy then fails, and is undone under the locks that it has. */
  get denial(): string | undefined {
    return undefined;
  }

  /** Before the command. If it resolves to false, it has told the user why. */
  async acquire(stop: AbortSignal): Promise<boolean> {
    const { clock, progress } = this.#deps;
    for (const request of this.#requests) {
      try {
        const lease = await inSpan('specgate.lock', this.#deps, () => acquireLease(request, clock, progress, stop));
        lease.lost.addEventListener('abort', () => this.#lost.abort());
        this.#leases.push(lease);
      } catch (error) {
        const { message } = error as Error;
        progress.say(`did not get the lock ${JSON.stringify(request.name)}: ${message}; the command was not started`);
        return false;
      }
    }
    return true;
  }

  /** While the command runs. Rejects with NotSent. `stop` fires when the command's writes are no longer wanted. */
  extend(_store: LockStore, _stop: AbortSignal): Promise<void> {
    return Promise.resolve();
  }

  /** Resolves if the locks are sure to be ours for long enough to send a write. Otherwise it rejects with NotSent. */
  async confirm(): Promise<void> {
    for (const lease of this.#leases) await lease.confirm();
  }

  /** Resolves to whether the locks were ours to the end. */
  async release(): Promise<boolean> {
    return !(await Promise.all(this.#leases.map((lease) => lease.release()))).includes(false);
  }
}
