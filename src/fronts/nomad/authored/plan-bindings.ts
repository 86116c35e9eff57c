// Terraform checks the index in a plan's reply, and then registers with no precondition. So the index that a plan showed
// is enforced on the register of the very same job that the same token sends next.
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { pick } from '../../../json/in-place.ts';
import { header } from '../../../relay/http/message.ts';
import { enforcing, isSet } from '../body.ts';
import type { Address } from '../identify-job.ts';

/** An apply plans again just before it registers, even from a saved plan. */
const BINDING_MS = 5 * 60_000;
const MAX_BINDINGS = 10_000;

export class PlanBindings {
  readonly #indexes = new LRUCache<string, string>({ max: MAX_BINDINGS, ttl: BINDING_MS });

  /** `index` is undefined for a plan that failed, after which an earlier one no longer says what its caller has seen. */
  record(address: Address, body: Buffer, index: string | undefined): void {
    this.#indexes.set(keyOf(address, body), index);
  }

  /** The register's body with its plan's index enforced. One without a plan, or with an index of its own, stays. */
  bind(address: Address, body: Buffer): Buffer {
    if (this.#indexes.size === 0) return body;
    const key = keyOf(address, body);
    const index = this.#indexes.get(key);
    this.#indexes.delete(key);
    return index === undefined || isSet(body, 'enforceindex') ? body : enforcing(body, index);
  }
}

/** The job's text is part of the key, because two applies often share a token and must not use up each other's plan. */
function keyOf({ job, headers }: Address, body: Buffer): string {
  const caller = JSON.stringify([job, header(headers, 'x-nomad-token'), header(headers, 'authorization')]);
  return createHash('sha256')
    .update(caller)
    .update(pick(body, 'job').job?.bytes ?? '')
    .digest('base64');
}
