// What `run` tells its user about the command's writes, once the command has ended.
import type { Front } from '../front.ts';

export type Remark = Awaited<ReturnType<NonNullable<Front['checkAfterRun']>>>[number];

const MAX_REMARKS = 1024;

export class Remarks {
  /** Under `serve` nobody would read them, so none is kept. */
  readonly areRead: boolean;
  readonly #byText = new Map<string, Remark>();

  constructor(areRead: boolean) {
    this.areRead = areRead;
  }

  /** Past the limit, only the first remark that fails the run is still kept. */
  add(text: string, { fails = false } = {}): void {
    if (!this.areRead) return;
    const hasRoom = this.#byText.size < MAX_REMARKS || (fails && !this.all().some((remark) => remark.fails));
    if (hasRoom) this.#byText.set(text, { text, fails });
  }

  all(): Remark[] {
    return [...this.#byText.values()];
  }
}
