// Terraform checks the index in a plan's reply, and then registers with no precondition. So the index that a plan showed
// is enforced on the register of that job that the same token sends next.
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { JobRequest } from '../../../clusters/nomad/api.ts';
import { enforcing, isSet } from '../../../clusters/nomad/body.ts';
import { pick } from '../../../json/in-place.ts';
import { header, HttpError } from '../../../relay/http/message.ts';

/** An apply plans again just before it registers, even from a saved plan. */
const BINDING_MS = 5 * 60_000;
const MAX_BINDINGS = 10_000;

/** A plan that Nomad never answered. The provider then skips its check, and would register all the same. */
export const UNANSWERED = Symbol('unanswered');

interface Plan {
  /** Undefined if Nomad refused the plan, after which an earlier one no longer says what its caller has seen. */
  readonly index: string | typeof UNANSWERED | undefined;
  isUsed: boolean;
}

export class PlanBindings {
  readonly #plans = new LRUCache<string, Plan>({ max: 2 * MAX_BINDINGS, ttl: BINDING_MS });

  record(address: JobRequest, body: Buffer, index: Plan['index']): void {
    const plan: Plan = { index, isUsed: false };
    for (const key of keysOf(address, body)) this.#plans.set(key, plan);
  }

  /** The register's body with its plan's index enforced. One without a plan, or with an index of its own, stays. */
  bind(address: JobRequest, body: Buffer): Buffer {
    if (this.#plans.size === 0) return body;
    const [ofText, ofJob] = keysOf(address, body);
    const plan = this.#plans.get(ofText) ?? this.#plans.get(ofJob);
    if (!plan || plan.isUsed) return body;
    plan.isUsed = true;
    if (plan.index === undefined || isSet(body, 'enforceindex')) return body;
    if (plan.index !== UNANSWERED) return enforcing(body, plan.index);
    const cause = "Nomad did not answer this job's plan, so nothing has checked that nobody else has changed the job";
    throw new HttpError(503, `${cause}. Apply again; the write was not sent`);
  }
}

/**
 * A register takes the plan of its very text, because two applies often share a token and must not use up each other's
 * plan. A file that calls `uuidv4()` gives another text each time, so it takes the token's last plan of the job.
 */
function keysOf({ job, headers }: JobRequest, body: Buffer): [ofText: string, ofJob: string] {
  const caller = JSON.stringify([job, header(headers, 'x-nomad-token'), header(headers, 'authorization')]);
  const hash = createHash('sha256').update(caller);
  const ofJob = hash.copy().digest('base64');
  return [hash.update(pick(body, 'job').job?.bytes ?? ' ').digest('base64'), ofJob];
}
