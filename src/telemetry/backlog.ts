// Ending spans, recording metrics and writing log lines, put off so that no caller waits for them. Done in a batch they
// also cost less: the code is in the processor's cache, and one system call writes many lines.

const DELAY_MS = 25;
const MAX_CHORES = 256;

export class Backlog {
  readonly #chores: (() => void)[] = [];
  #timer: NodeJS.Timeout | undefined;

  add(chore: () => void): void {
    if (this.#chores.push(chore) >= MAX_CHORES) this.clear();
    else this.#timer ??= setTimeout(() => this.clear(), DELAY_MS);
  }

  /** Does all that was put off, in order. */
  clear(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const chore of this.#chores.splice(0)) chore();
  }
}
