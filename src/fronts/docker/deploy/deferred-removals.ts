// Scripts remove the old config or secret as soon as no service names it, and Swarm would then refuse the earlier spec.
// So such a removal is made only once the deploy has passed. Until then the command is shown that the object is gone.
import { field, type JsonObject, parseUnambiguous, stringifyJson } from '../../../json/value.ts';
import { HttpError, type HttpReply, type HttpRequest } from '../../../relay/http/message.ts';
import { jsonBody } from '../replies.ts';
import type { Call } from '../routes.ts';
import type { Cluster } from './cluster.ts';
import { decode, nameOf, refusal, type Service } from './daemon.ts';

const ROUTES = /^\/(config|secret)s(\/\{id\}|\/create)?$/;
const REMOVED: HttpReply = { status: 204, headers: [], body: Buffer.alloc(0) };

interface Deferred {
  readonly kind: string;
  readonly id: string;
  readonly name: string;
}

export class DeferredRemovals {
  readonly #cluster: Cluster;
  readonly #earlierSpecs: () => readonly JsonObject[];
  readonly #deferred = new Set<Deferred>();

  constructor(cluster: Cluster, earlierSpecs: () => readonly JsonObject[]) {
    this.#cluster = cluster;
    this.#earlierSpecs = earlierSpecs;
  }

  concerns({ method }: HttpRequest, { template = '' }: Call): boolean {
    return ROUTES.test(template) && (method === 'DELETE' || this.#deferred.size > 0);
  }

  /** `gate` is asked before a write of our own, and `send` passes the request on. */
  async handle(
    request: HttpRequest,
    { template = '', ref }: Call,
    gate: () => Promise<void>,
    send: () => Promise<HttpReply>,
  ): Promise<HttpReply> {
    const kind = ROUTES.exec(template)?.[1] ?? '';
    const ofKind = [...this.#deferred].filter((each) => each.kind === kind);
    if (ofKind.some(({ id, name }) => ref === id || ref === name)) throw new HttpError(404, `${kind} ${ref} not found`);
    if (request.method === 'DELETE') return (await this.#defer(kind, ref)) ? REMOVED : send();
    if (request.method === 'POST') {
      // Two cannot have one name.
      const namesake = ofKind.find(
        ({ name }) => name === field(request.body && parseUnambiguous(request.body), 'Name'),
      );
      if (namesake) await gate().then(() => this.#remove(namesake));
      return send();
    }
    const reply = await send();
    if (ref !== '' || reply.status !== 200) return reply;
    const listed = decode<JsonObject[]>(reply).filter(({ ID }) => !ofKind.some(({ id }) => id === ID));
    return { ...reply, body: jsonBody(listed) };
  }

  /** Resolves to a sentence for each object that is still there. */
  async complete(signal: AbortSignal): Promise<string[]> {
    const removals = [...this.#deferred].map((object) =>
      this.#remove(object, signal).catch(({ message }: Error) => `${object.kind} ${object.name} stays: ${message}`),
    );
    return (await Promise.all(removals)).flatMap((problem) => problem ?? []);
  }

  async #defer(kind: string, ref: string): Promise<boolean> {
    const earlier = stringifyJson([...this.#earlierSpecs()]);
    if (!earlier.includes(kind === 'config' ? '"ConfigID"' : '"SecretID"')) return false;
    const daemon = this.#cluster.daemon();
    const reply = await daemon.call({ route: `GET /${kind}s/{id}`, id: ref });
    if (reply.status >= 400 && reply.status < 500) return false;
    const { ID: id, Spec } = decode<{ ID: string; Spec: JsonObject }>(reply);
    if (!earlier.includes(id)) return false;
    // Swarm refuses to remove what is in use, and a sweep relies on that.
    if ((await daemon.list<Service>('services')).some((each) => stringifyJson(each.Spec).includes(id))) return false;
    this.#deferred.add({ kind, id, name: nameOf(Spec) });
    return true;
  }

  async #remove(object: Deferred, signal?: AbortSignal): Promise<undefined> {
    const call = { route: `DELETE /${object.kind}s/{id}`, id: object.id };
    const reply = await this.#cluster.slots.run(() => this.#cluster.daemon({ signal }).call(call));
    if (reply.status >= 300 && reply.status !== 404) throw refusal(reply);
    this.#deferred.delete(object);
  }
}
