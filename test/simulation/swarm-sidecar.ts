// A sidecar before Swarm, with the real ledger and the real precondition that both Swarm fronts share.
import { PLAIN } from '../../src/fronts/docker/bases.ts';
import { ledgerKey, swarmObject } from '../../src/fronts/shared/swarm/objects.ts';
import { swarmPrecondition } from '../../src/fronts/shared/swarm/precondition.ts';
import { Ledger } from '../../src/guard/ledger.ts';
import { type FrontPart, type Request, Sidecar } from './sidecar.ts';
import { service } from './specs.ts';

const OBJECT = swarmObject('service', 'shop');
const PATHS = { previousSpec: 'PreviousSpec', jobIteration: 'JobIteration', rolloutState: 'UpdateStatus.State' };
const SENT = { applied: { status: 'applied', reply: undefined }, conflict: { status: 'stale', reply: undefined } };

export class SwarmSidecar extends Sidecar {
  readonly #ledger = new Ledger(64 * 1024 * 1024);

  override async read(deadline?: AbortSignal) {
    const stored = await super.read(deadline);
    const { version, updatedAt, spec } = stored;
    const key = ledgerKey('service', OBJECT.id, String(version), PLAIN);
    if (!this.#ledger.touch(key, 'read', updatedAt)) this.#ledger.remember(key, { Spec: spec }, 'read', updatedAt);
    return stored;
  }

  protected describe(request: Request): FrontPart {
    const { id } = OBJECT;
    const send = async (deadline, rewritten = request) => SENT[await this.send(request.id, rewritten, deadline)];
    const precondition = swarmPrecondition<unknown, any>(
      { kind: 'service', id, version: String(request.version), rollsBack: false, usesPreviousSpec: false },
      {
        shape: service.shape,
        views: [PLAIN],
        paths: PATHS,
        decode: (spec) => spec,
        read: async (_view, deadline) => {
          const { version, spec } = await this.sideRead(request, this.read(deadline));
          return { id, version: String(version), entry: { Spec: spec }, reply: undefined };
        },
        edit: { spec: () => request.spec },
        keep: this.settings.keep ? service.keep : undefined,
        keepsTaskTemplate: async () => false,
        acknowledge: async () => undefined,
        rewrite: (version, spec = request.spec) => ({ version: Number(version), spec }),
        options: { skipUnchanged: false, awaitRollout: false },
        send,
        batch: this.settings.coalesce ? { key: '', rollsBackOnFailure: () => false } : undefined,
      },
      this.#ledger,
    );
    return { object: OBJECT, precondition, send };
  }
}
