// Answers many questions with one request. Those that are asked while a request is under way share the next one.
import { setTimeout as sleep } from 'node:timers/promises';

export class Batcher<Value> {
  #open: { readonly keys: Set<string>; readonly answer: Promise<ReadonlyMap<string, Value>> } | undefined;
  #previous: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly maxKeys: number,
    private readonly read: (keys: string[]) => Promise<ReadonlyMap<string, Value>>,
  ) {}

  /** From a request that begins after this call. */
  async get(key: string): Promise<Value | undefined> {
    if (!this.#open || this.#open.keys.size >= this.maxKeys) {
      const keys = new Set<string>();
      const answer = this.#previous.then(async () => {
        await sleep(0);
        if (this.#open?.keys === keys) this.#open = undefined;
        return this.read([...keys]);
      });
      this.#open = { keys, answer };
      this.#previous = answer.catch(() => undefined);
    }
    const { keys, answer } = this.#open;
    keys.add(key);
    return (await answer).get(key);
  }
}
