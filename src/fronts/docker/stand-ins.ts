// In a dry run, answers for the networks, secrets and configs that `docker stack deploy` would write, and refuses any
// other write.
import { Daemon, decode, nameOf } from '../../clusters/swarm/daemon.ts';
import { groupBy } from '../../group-by.ts';
import { field, type Json, type JsonObject, parseUnambiguous, word } from '../../json/value.ts';
import { HttpError, type HttpReply, type HttpRequest } from '../../relay/http/message.ts';
import type { BufferRoute, Route } from '../../relay/http/route.ts';
import type { Plan } from '../../release/contract.ts';
import { nameList } from '../../release/summary.ts';
import { sideReadHeaders } from '../shared/http-write.ts';
import type { Engine } from './bases.ts';
import { jsonBody, jsonReply, UPDATED } from './replies.ts';
import { recognise } from './routes.ts';

const WRITES = /^POST \/(network|secret|config)s\/(create|\{id\}\/update)$/;
const LISTS = /^GET \/(secret|config)s$/;
const READS = ['GET', 'HEAD'];

export class StandIns {
  readonly #created: { readonly kind: string; readonly object: JsonObject }[] = [];
  /** The names of the secrets that the file gives data for, and that Swarm has already. */
  readonly #uncompared: string[] = [];
  #wasReached = false;

  constructor(private readonly engine: Engine) {}

  /** Adds what the services' writes do not show. */
  complete(plan: Plan): Plan {
    if (!this.#wasReached)
      throw new Error('no request of the command reached specgate, so if it deployed anything, it did so for real');
    const created = [...groupBy(this.#created, ({ kind }) => kind)].map(
      ([kind, all]) => `new ${kind}s: ${nameList(all.map(({ object }) => word(object, 'Spec', 'Name')))}`,
    );
    const doubt = `not compared, since Swarm hides a secret's data: ${nameList(this.#uncompared)}; new data needs a new name, or the deploy fails before it changes a service`;
    return { ...plan, notes: [...created.sort(), ...(this.#uncompared.length > 0 ? [doubt] : []), ...plan.notes] };
  }

  route(request: HttpRequest, usual: Route): Route {
    this.#wasReached = true;
    const { template, ref, role } = recognise(request);
    const route = `${request.method} ${template}`;
    const buffered = (handle: BufferRoute['handle']): Route => ({ mode: 'buffer', template, handle });
    const [, listed] = LISTS.exec(route) ?? [];
    if (listed) return buffered((exchange) => this.#list(listed, exchange.request));
    if (READS.includes(request.method) && role.is !== 'stream') return usual;
    const [, kind, verb] = WRITES.exec(route) ?? [];
    return buffered(async ({ request: whole }) => {
      if (!kind)
        throw new HttpError(403, `a dry run does not send ${request.method} ${template ?? 'requests of this kind'}`);
      const spec = parseUnambiguous(whole.body) ?? {};
      if (verb !== 'create') return this.#update(kind, ref, spec, whole);
      const ID = `planned${this.#created.length}`.padEnd(25, '0');
      this.#created.push({ kind, object: { ID, Spec: { Name: nameOf(spec) } } });
      return jsonReply(201, { ID, Id: ID });
    });
  }

  /** The CLI looks up by name the secrets and configs that it has just created. */
  async #list(kind: string, request: HttpRequest): Promise<HttpReply> {
    const reply = await this.engine.client.fetch(
      { ...request, headers: sideReadHeaders(request.headers), body: undefined },
      {},
    );
    const created = this.#created.filter((each) => each.kind === kind).map(({ object }) => object);
    return reply.status === 200 ? { ...reply, body: jsonBody([...decode<Json[]>(reply), ...created]) } : reply;
  }

  /** Swarm refuses new data under an old name. It never shows a secret's data, so only a config's can be compared. */
  async #update(kind: string, id: string, spec: JsonObject, { headers }: HttpRequest): Promise<HttpReply> {
    if (kind === 'secret' && spec.Data) this.#uncompared.push(nameOf(spec));
    if (kind !== 'config') return UPDATED;
    const daemon = new Daemon(this.engine.client, { headers: sideReadHeaders(headers) });
    const stored = decode<Json>(await daemon.call({ route: 'GET /configs/{id}', id }));
    if (field(stored, 'Spec', 'Data') === field(spec, 'Data')) return UPDATED;
    throw new HttpError(
      400,
      'Swarm would refuse this: only updates to Labels are allowed, so give the new config a new name',
    );
  }
}
