// A client's spec in the form in which the daemon would store it, so that a default that it left out, or a network that
// it gave by name, does not look like an edit.
import { field, isObject, type Json, parseUnambiguous } from '../../json/value.ts';
import { TASK_NETWORKS, withIds } from '../../clusters/swarm/duplicate.ts';
import { asStored } from '../../clusters/swarm/predict-stored.ts';
import type { SideReads } from './side-reads.ts';

export class SentSpec {
  readonly #reads: SideReads;
  #spec: Json | undefined;
  #hasIds = false;

  constructor(reads: SideReads) {
    this.#reads = reads;
  }

  /** Undefined if the body cannot be read exactly. */
  get(): Json | undefined {
    if (this.#spec !== undefined) return this.#spec;
    const { call, kind, request } = this.#reads.write;
    const body = parseUnambiguous(request.body);
    this.#spec = body && kind.name === 'service' ? asStored(body, call) : body;
    return this.#spec;
  }

  async resolveNetworks(base: Json, deadline: AbortSignal): Promise<void> {
    const spec = this.get();
    if (spec === undefined || this.#hasIds) return;
    this.#spec = await withNetworkIds(spec, base, this.#reads, deadline);
    this.#hasIds = true;
  }
}

/** Asks the daemon for the ids of the networks that `stored` does not hold. A name that it cannot read stays. */
export async function withNetworkIds(spec: Json, stored: Json, reads: SideReads, deadline: AbortSignal): Promise<Json> {
  const task = field(spec, 'TaskTemplate');
  const sent = field(spec, ...TASK_NETWORKS);
  if (!isObject(spec) || !isObject(task) || !Array.isArray(sent)) return spec;
  const Networks = await withIds(sent, field(stored, ...TASK_NETWORKS), (name) => reads.networkId(name, deadline));
  return { ...spec, TaskTemplate: { ...task, Networks } };
}
