// Asks Nomad what it would store. A plan puts a job through the same admission as a register and gives its difference
// from the live job, so two jobs with equal differences would be stored alike. A diff leaves out some fields and all
// order, so it only ever confirms what a comparison here has already found.
import { field, isObject, type Json, type JsonObject, stringifyJson } from '../../../json/value.ts';
import { blocks } from '../../../clusters/nomad/job.ts';
import { candidates, withoutParts } from './generated.ts';

/** Each plan runs the scheduler. One is the rule, and each part that only looks generated takes a few more. */
const MAX_PLANS = 128;
const CHILDREN = ['TaskGroups', 'Tasks', 'Objects', 'Fields'];

interface Plan {
  /** The JobModifyIndex of the job that the diff is against. */
  readonly index: string;
  /** Empty if there is none. */
  readonly diff: string;
}

/** The plans for one attempt at a merge. Every method rejects if a plan fails, or if there would be too many. */
export class PlanCache {
  readonly #request: (job: JsonObject) => Promise<Json>;
  readonly #references = new Map<JsonObject, Plan>();
  #left = MAX_PLANS;

  constructor(request: (job: JsonObject) => Promise<Json>) {
    this.#request = request;
  }

  /** Whether Nomad sees no change between this job and the live one, which is still at `index`. */
  async isLive(job: JsonObject, index: string): Promise<boolean> {
    const plan = await this.#plan(job);
    return plan.diff === '' && plan.index === index;
  }

  /**
   * The ids of the parts that Nomad would put back if they were left out. `index` is given for the live job, and
   * `settled` for a job whose other parts have been asked about in another version.
   */
  async generatedIn(job: JsonObject, { index, settled }: { index?: string; settled?: Settled } = {}): Promise<Settled> {
    const all = candidates(job);
    const open = all.filter((id) => !settled?.asked.has(id));
    const confirmed = await this.#confirm(job, index, [], open);
    const known = all.filter((id) => settled?.generated.has(id));
    return { asked: new Set(all), generated: new Set([...known, ...confirmed]) };
  }

  /** Adds to `confirmed` those of `open` that are generated, halving a set that is not all generated. */
  async #confirm(job: JsonObject, index: string | undefined, confirmed: string[], open: string[]): Promise<string[]> {
    if (open.length === 0) return confirmed;
    const all = [...confirmed, ...open];
    if (await this.isStoredAs(withoutParts(job, new Set(all)), job, index)) return all;
    if (open.length === 1) return confirmed;
    const half = open.length >> 1;
    return this.#confirm(job, index, await this.#confirm(job, index, confirmed, open.slice(0, half)), open.slice(half));
  }

  /** Whether Nomad would store the two jobs alike. `index` is given if `job` is the live one. */
  async isStoredAs(trial: JsonObject, job: JsonObject, index?: string): Promise<boolean> {
    for (;;) {
      const plan = await this.#plan(trial);
      if (plan.diff === '' && plan.index === index) return true;
      // A writer that bypasses the sidecar may change the live job, and diffs against two versions say nothing.
      let reference = this.#references.get(job);
      if (reference?.index !== plan.index) reference = await this.#plan(job);
      this.#references.set(job, reference);
      if (reference.index === plan.index) return reference.diff === plan.diff;
    }
  }

  async #plan(job: JsonObject): Promise<Plan> {
    if (this.#left-- <= 0) throw new Error('the merge needs too many plans');
    const reply = await this.#request(job);
    const diff = field(reply, 'Diff');
    if (!isObject(diff)) throw new Error('the reply is not a plan');
    const index = stringifyJson(field(reply, 'JobModifyIndex') ?? null);
    return { index, diff: changes(diff) };
  }
}

export interface Settled {
  readonly asked: ReadonlySet<string>;
  readonly generated: ReadonlySet<string>;
}

/**
 * The changes in a diff, as text. Nomad calls a group edited for a mere change of order or a repeated constraint, and
 * builds some lists from Go maps, so neither that verdict nor the order is kept.
 */
function changes(diff: JsonObject): string {
  const inner = CHILDREN.flatMap((list) => blocks(diff, list).map(changes)).filter(Boolean);
  const isChange = diff.Type === 'Added' || diff.Type === 'Deleted' || diff.Old !== diff.New;
  if (!isChange && inner.length === 0) return '';
  return `${stringifyJson([diff.Name, diff.Type, diff.Old, diff.New].map((each) => each ?? null))}{${inner.sort().join()}}`;
}
