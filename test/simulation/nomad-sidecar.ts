// A sidecar before Nomad 1.x, with the front's real code for overdue writes and for the lock of --nomad-shared.
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { HOLD_AFTER_LOST_REPLY_MS } from '../../src/clusters/nomad/api.ts';
import { JobLocks } from '../../src/fronts/nomad/multi-sidecar/locks.ts';
import { UnlockRetrier } from '../../src/fronts/nomad/multi-sidecar/unlock-retrier.ts';
import { Sends } from '../../src/fronts/nomad/sends.ts';
import { reply } from './nomad-variable.ts';
import { NO_REPLY } from './process.ts';
import { type FrontPart, type Request, Sidecar } from './sidecar.ts';
import { job } from './specs.ts';
import { TELEMETRY } from './telemetry.ts';
import type { Stored } from './upstream.ts';

const OBJECT = { cluster: 'nomad', kind: 'job', id: 'default/shop' };
const ADDRESS: any = { job: { region: '', namespace: 'default', id: 'shop' }, headers: [] };
const CONTEXT: any = { telemetry: TELEMETRY, budget: { maxBytes: Infinity } };
const LEADER = reply(200, '"server:4647"');
const REPLIES = {
  applied: reply(200, '{}'),
  conflict: reply(500, 'Enforcing job modify index 1: job exists with conflicting job modify index: 2'),
};
/** The figure in docs/guarantees.md. It is not the front's constant, so that shortening that excuses nothing more. */
const PROMISED_HOLD_MS = 2_000;

const BATCH = {
  key: '',
  allows: () => true,
  after: async (spec, before) => ({ ...before, spec: job.stored(spec) }),
};

const snapshot = (stored?: Stored) => stored && { version: String(stored.version), spec: stored.spec };

export class NomadSidecar extends Sidecar {
  readonly #sends = new Sends(this.#client(), CONTEXT);
  readonly #locks = new JobLocks(this.#variables(), new UnlockRetrier(TELEMETRY.log), this.settings.writeTimeoutMs);

  protected describe(request: Request): FrontPart {
    const { id, hangUp } = request;
    const inHistory = () => this.upstream.versions.find(({ version }) => version === request.version);
    return {
      object: OBJECT,
      precondition: {
        version: String(request.version),
        shape: job.shape,
        current: (deadline) => this.sideRead(request, this.read(deadline)).then(snapshot),
        base: (_current, deadline) => this.sideRead(request, this.process.request(inHistory, deadline)).then(snapshot),
        edit: { spec: () => request.spec },
        keep: this.settings.keep ? job.keep : undefined,
        rewrite: ({ version }, spec = request.spec) => ({ version: Number(version), spec }),
        batch: this.settings.coalesce ? BATCH : undefined,
      },
      send: (deadline, register = request) => this.#sends.send(ADDRESS.job, { id, register } as any, {}, deadline),
      holdAfterLostReplyMs: HOLD_AFTER_LOST_REPLY_MS,
      untilAnswering: () => this.#sends.untilAnswering(ADDRESS, 0),
      lock: this.settings.shared
        ? (deadline) => this.#locks.acquire(ADDRESS, ROOT_CONTEXT, hangUp, deadline)
        : undefined,
    };
  }

  /** What `Sends` needs of an HttpClient. It starts registers, and fetches nothing but the leader's address. */
  #client(): any {
    return {
      waiting: 0,
      failure: () => NO_REPLY,
      start: ({ id, register }, { signal }) => ({
        reply: this.send(id, register, signal).then((verdict) => REPLIES[verdict]),
        isConnected: () => true,
      }),
      fetch: (_request, { signal }) => this.process.request(() => this.#leader(), signal),
    };
  }

  /** A broken connection excuses a lost edit only if Nomad answers this, and then stalls again with the write. */
  async #leader() {
    const { world } = this.upstream;
    await this.upstream.answering();
    for (const send of this.cutSends) {
      world.timer(PROMISED_HOLD_MS, () => {
        if (this.cutSends.has(send)) this.orphan(send, 'connection cut');
      });
    }
    return LEADER;
  }

  #variables(): any {
    const variable = (method, signal, query, body) =>
      this.process.request(async () => {
        await this.upstream.answering();
        return this.upstream.lockVariable.serve(this.via.member, method, query, body?.Lock.ID);
      }, signal);
    return { of: () => variable };
  }
}
