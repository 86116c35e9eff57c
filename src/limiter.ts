// Lets a few pieces of work run at a time. Hundreds of requests at once would spend their time limits in a queue.

export class Limiter {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(size: number) {
    this.#free = size;
  }

  /** Rejects as soon as the signal fires. Work that has begun keeps its place until it ends. */
  run<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        this.#waiting.delete(begin);
        reject(new Error('the cluster has not answered in time'));
      };
      const begin = (): void => {
        this.#waiting.delete(begin);
        this.#free--;
        void work()
          .then(resolve, reject)
          .finally(() => {
            signal?.removeEventListener('abort', giveUp);
            this.#free++;
            this.#waiting.values().next().value?.();
          });
      };
      if (signal?.aborted) return giveUp();
      signal?.addEventListener('abort', giveUp);
      if (this.#free > 0) begin();
      else this.#waiting.add(begin);
    });
  }
}
