// Bookkeeping that is put off for a moment, so that no caller waits for it. In a batch it also costs less: the code is
// in the processor's cache, and one system call writes many log lines.
import { setImmediate as nextLoop, setTimeout as sleep } from 'node:timers/promises';
import { catching, reportUncaught } from './faults.ts';

const DELAY_MS = 25;
/** After this long, the sockets are served before the next chore. */
const SLICE_MS = 0.25;
const MAX_CHORES = 256;

/** Chores run in the order in which they were added. One that throws does not stop the others. */
export class Backlog {
  readonly #chores: (() => void)[] = [];
  readonly #onFault: (error: unknown) => void;
  #working = false;

  constructor(onFault = reportUncaught) {
    this.#onFault = onFault;
  }

  add(chore: () => void): void {
    if (this.#chores.push(catching(chore, this.#onFault)) >= MAX_CHORES) this.clear();
    else if (!this.#working) void this.#work();
  }

  /** Does all that is left, now. */
  clear(): void {
    for (const chore of this.#chores.splice(0)) chore();
  }

  async #work(): Promise<void> {
    this.#working = true;
    await sleep(DELAY_MS);
    for (let until = performance.now() + SLICE_MS; this.#chores.length > 0; this.#chores.shift()?.()) {
      if (performance.now() < until) continue;
      await nextLoop();
      until = performance.now() + SLICE_MS;
    }
    this.#working = false;
  }
}
