// A client's spec in the form in which the daemon would store it, so that a default that it left out, or a network that
// it gave by name, does not look like an edit.
import { type Json, parseUnambiguous } from '../../json/value.ts';
import { withNetworkIds } from '../../clusters/swarm/duplicate.ts';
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
    this.#spec = await withNetworkIds(spec, base, (name) => this.#reads.networkId(name, deadline));
    this.#hasIds = true;
  }
}
