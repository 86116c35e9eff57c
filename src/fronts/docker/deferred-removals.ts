// Scripts remove the old config or secret as soon as no service names it, and Swarm would then refuse the earlier spec.
// So such a removal is made only once the deploy has passed. Until then the command is shown that the object is gone.
import type { SwarmCluster } from '../../clusters/swarm/cluster.ts';
import { decode, nameOf, type Service } from '../../clusters/swarm/daemon.ts';
import type { Intent } from '../../clusters/swarm/effects.ts';
import { SWARM } from '../../clusters/swarm/names.ts';
import { field, type JsonObject, parseUnambiguous, stringifyJson } from '../../json/value.ts';
import { HttpError, type HttpReply, type HttpRequest } from '../../relay/http/message.ts';
import type { Journal } from '../../release/journal.ts';
import type { Removal } from '../../release/record.ts';
import { refuseUnsent } from '../shared/http-write.ts';
import { jsonBody } from './replies.ts';
import type { Call } from './routes.ts';

const ROUTES = /^\/(config|secret)s(\/\{id\}|\/create)?$/;
const REMOVED: HttpReply = { status: 204, headers: [], body: Buffer.alloc(0) };

export class DeferredRemovals {
  readonly #swarm: SwarmCluster;
  readonly #journal: Journal;
  readonly #deferred = new Set<Removal>();

  constructor(swarm: SwarmCluster, journal: Journal) {
    this.#swarm = swarm;
    this.#journal = journal;
  }

  concerns({ method }: HttpRequest, { template = '' }: Call): boolean {
    return ROUTES.test(template) && (method === 'DELETE' || this.#deferred.size > 0);
  }

  /** `send` passes the request on. */
  async handle(request: HttpRequest, { template = '', ref }: Call, send: () => Promise<HttpReply>): Promise<HttpReply> {
    const kind = ROUTES.exec(template)?.[1] ?? '';
    const ofKind = [...this.#deferred].filter((each) => each.kind === kind);
    if (ofKind.some(({ id, name }) => ref === id || ref === name)) throw new HttpError(404, `${kind} ${ref} not found`);
    if (request.method === 'DELETE') return (await this.#defer(kind, ref)) ? REMOVED : send();
    if (request.method === 'POST') {
      // Two cannot have one name.
      const namesake = ofKind.find(
        ({ name }) => name === field(request.body && parseUnambiguous(request.body), 'Name'),
      );
      if (namesake) await this.#journal.options.locks.confirm().then(() => this.#swarm.remove(namesake), refuseUnsent);
      if (namesake) this.#deferred.delete(namesake);
      return send();
    }
    const reply = await send();
    if (ref !== '' || reply.status !== 200) return reply;
    const listed = decode<JsonObject[]>(reply).filter(({ ID }) => !ofKind.some(({ id }) => id === ID));
    return { ...reply, body: jsonBody(listed) };
  }

  async #defer(kind: string, ref: string): Promise<boolean> {
    const { store, undoes } = this.#journal.options;
    const intents = (undoes ? this.#journal.changes() : []).flatMap((change) => change.intents as Intent[]);
    const earlier = stringifyJson(intents.flatMap((intent) => ('service' in intent ? [intent.service.Spec] : [])));
    if (!earlier.includes(kind === 'config' ? '"ConfigID"' : '"SecretID"')) return false;
    const daemon = this.#swarm.session.daemon();
    const reply = await daemon.call({ route: `GET /${kind}s/{id}`, id: ref });
    if (reply.status >= 400 && reply.status < 500) return false;
    const { ID: id, Spec } = decode<{ ID: string; Spec: JsonObject }>(reply);
    if (!earlier.includes(id)) return false;
    // Swarm refuses to remove what is in use, and a sweep relies on that.
    if ((await daemon.list<Service>('services')).some((each) => stringifyJson(each.Spec).includes(id))) return false;
    const removal = { kind, id, name: nameOf(Spec) };
    this.#deferred.add(removal);
    await store?.append({ is: 'deferred', cluster: SWARM, place: SWARM, removal }).catch(refuseUnsent);
    return true;
  }
}
