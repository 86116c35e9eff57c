// A client's spec in the form in which the daemon would store it, so that a default that it left out, or a network that
// it gave by name, does not look like an edit.
import { field, isObject, type Json, parseUnambiguous } from '../../json/value.ts';
import { TASK_NETWORKS, withIds } from './duplicate.ts';
import { asStored } from './predict-stored.ts';
import type { SideReads } from './side-reads.ts';

export class SentSpec {
  readonly #body: Buffer;
  readonly #reads: SideReads;
  #spec: Json | undefined;
  #hasIds = false;

  constructor(body: Buffer, reads: SideReads) {
    this.#body = body;
    this.#reads = reads;
  }

  /** Undefined if the body cannot be read exactly. */
  get(): Json | undefined {
    if (this.#spec !== undefined) return this.#spec;
    const { call, kind } = this.#reads.write;
    const body = parseUnambiguous(this.#body);
    this.#spec = body && kind.name === 'service' ? asStored(body, call) : body;
    return this.#spec;
  }

  /** Asks the daemon for the ids of the networks that `stored` does not hold. A name that it cannot read stays. */
  async resolveNetworks(stored: Json, deadline: AbortSignal): Promise<void> {
    const spec = this.get();
    const task = field(spec, 'TaskTemplate');
    const sent = field(spec, ...TASK_NETWORKS);
    if (this.#hasIds || !isObject(spec) || !isObject(task) || !Array.isArray(sent)) return;
    const lookUp = (name: string): Promise<string | undefined> => this.#reads.networkId(name, deadline);
    const Networks = await withIds(sent, field(stored, ...TASK_NETWORKS), lookUp);
    this.#spec = { ...spec, TaskTemplate: { ...task, Networks } };
    this.#hasIds = true;
  }
}
