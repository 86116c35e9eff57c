// Answers many questions with one request. Those that are asked while a request is under way share the next one.
import { setTimeout as sleep } from 'node:timers/promises';

export class Batcher<Value, Key = string> {
  #open: { readonly keys: Set<Key>; readonly answer: Promise<ReadonlyMap<Key, Value>> } | undefined;
  #previous: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly maxKeys: number,
    private readonly read: (keys: Key[]) => Promise<ReadonlyMap<Key, Value>>,
    /** How long a batch stays open at least, for questions that come a moment apart. */
    private readonly gatherMs = 0,
  ) {}

  /** From a request that begins after this call. */
  async get(key: Key): Promise<Value | undefined> {
    if (!this.#open || this.#open.keys.size >= this.maxKeys) {
      const keys = new Set<Key>();
      const answer = this.#previous.then(async () => {
        await sleep(this.gatherMs);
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
