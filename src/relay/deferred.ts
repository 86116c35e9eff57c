// Bookkeeping that is put off for a moment, so that no caller waits for it. In a batch it also costs less: the code is
// in the processor's cache, and one system call writes many log lines.
import { setImmediate as nextLoop, setTimeout as sleep } from 'node:timers/promises';
import { catching, reportUncaught } from './faults.ts';

const DELAY_MS = 25;
/** After this long, the sockets are served before the next task. */
const SLICE_MS = 0.25;
/** With this many waiting, all of them run at once. */
const MAX_TASKS = 256;

/** Tasks run in the order in which they were added. One that throws does not stop the others. */
export class DeferredTasks {
  readonly #tasks: (() => void)[] = [];
  #scheduled = false;

  add(task: () => void): void {
    this.#tasks.push(catching(task, reportUncaught));
    if (this.#tasks.length >= MAX_TASKS) this.flush();
    else if (!this.#scheduled) void this.#runSoon();
  }

  /** Runs all that are left, now. */
  flush(): void {
    for (const task of this.#tasks.splice(0)) task();
  }

  async #runSoon(): Promise<void> {
    this.#scheduled = true;
    await sleep(DELAY_MS);
    while (this.#tasks.length > 0) {
      this.#runSlice();
      if (this.#tasks.length > 0) await nextLoop();
    }
    this.#scheduled = false;
  }

  #runSlice(): void {
    const endAt = performance.now() + SLICE_MS;
    do {
      this.#tasks.shift()?.();
    } while (this.#tasks.length > 0 && performance.now() < endAt);
  }
}
