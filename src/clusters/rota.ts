// Lets objects at rest take turns to be read, so that a wait for many costs no more than a wait for a few.

export class Rota {
  /** The one that has rested longest comes first. */
  readonly #resting = new Set<{ readonly id: string; readonly cost: number; wake(): void }>();
  #credit = 0;

  constructor(private readonly costPerTurn: number) {}

  get size(): number {
    return this.#resting.size;
  }

  /** Resolves when it is this object's turn, or the signal fires. */
  rest(id: string, cost: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#resting.delete(entry);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const entry = { id, cost, wake };
      this.#resting.add(entry);
      signal.addEventListener('abort', wake);
      if (signal.aborted) wake();
    });
  }

  /** An object that costs more than one turn allows is paid for by the following turns. */
  turn(): void {
    this.#credit = Math.min(this.#credit, 0) + this.costPerTurn;
    for (const entry of this.#resting) {
      if (this.#credit <= 0) return;
      this.#credit -= entry.cost;
      entry.wake();
    }
  }

  wake(isWanted: (id: string) => boolean = () => true): void {
    for (const entry of this.#resting) if (isWanted(entry.id)) entry.wake();
  }
}
