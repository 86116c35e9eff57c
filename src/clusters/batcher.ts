// Answers many questions with one request. Those that are asked while no request can be sent share the next one.
import { setTimeout as sleep } from 'node:timers/promises';
import { Limiter } from '../limiter.ts';

export interface BatchPace {
  /** How long a batch stays open at least, for questions that come a moment apart. */
  readonly gatherMs: number;
  readonly requestsAtOnce: number;
}

export class Batcher<Value, Key = string> {
  readonly #requests: Limiter;
  #open: { readonly keys: Set<Key>; readonly answer: Promise<ReadonlyMap<Key, Value>> } | undefined;

  constructor(
    private readonly maxKeys: number,
    private readonly read: (keys: Key[]) => Promise<ReadonlyMap<Key, Value>>,
    private readonly pace: BatchPace = { gatherMs: 0, requestsAtOnce: 1 },
  ) {
    this.#requests = new Limiter(pace.requestsAtOnce);
  }

  /** From a request that begins after this call. */
  async get(key: Key): Promise<Value | undefined> {
    if (!this.#open || this.#open.keys.size >= this.maxKeys) {
      const keys = new Set<Key>();
      const answer = this.#requests.run(async () => {
        await sleep(this.pace.gatherMs);
        if (this.#open?.keys === keys) this.#open = undefined;
        return this.read([...keys]);
      });
      this.#open = { keys, answer };
    }
    const { keys, answer } = this.#open;
    keys.add(key);
    return (await answer).get(key);
  }
}
