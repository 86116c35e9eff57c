// The last few writes that were applied to each object, so that a conflict's span can link to its rival's.
import type { SpanContext } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';

const MAX_OBJECTS = 2_000;
const WRITES_PER_OBJECT = 8;

interface Applied {
  readonly span: SpanContext;
  /** The newest version that this write came after. */
  readonly after: bigint;
}

/** Unlike the guard, this takes versions to rise. Where they do not, the worst result is a missing or a spare link. */
export class Rivals {
  readonly #applied = new LRUCache<string, Applied[]>({ max: MAX_OBJECTS });

  /** `sentWith` is the precondition of the applied attempt, and `produced` the version in its reply. */
  record(object: string, span: SpanContext, sentWith: string | undefined, produced: string | undefined): void {
    const next = toNumber(produced);
    const after = next === undefined ? toNumber(sentWith) : next - 1n;
    if (after === undefined) return;
    this.#applied.set(object, [...(this.#applied.get(object) ?? []).slice(1 - WRITES_PER_OBJECT), { span, after }]);
  }

  /** The writes that a client which read `version` has not seen, newest first. */
  since(object: string, version: string | undefined): SpanContext[] {
    const read = toNumber(version);
    const applied = read === undefined ? [] : (this.#applied.get(object)?.filter(({ after }) => after >= read) ?? []);
    return applied.map(({ span }) => span).reverse();
  }
}

function toNumber(version: string | undefined): bigint | undefined {
  return version !== undefined && /^\d{1,20}$/.test(version) ? BigInt(version) : undefined;
}
