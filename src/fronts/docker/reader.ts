// The side reads of one write. They carry its caller's headers, and what they see goes into the ledger.
import type { Context } from '@opentelemetry/api';
import { field, parseUnambiguous } from '../../guard/json.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { HttpReply, RawHeaders } from '../../relay/http/message.ts';
import { sideReadHeaders } from '../http-write.ts';
import type { Kind } from './kinds.ts';
import type { Memory, Seen } from './memory.ts';
import type { Call } from './routes.ts';
import { PLAIN, prefixFor, type View } from './views.ts';

export class Reader {
  /** Of the last reply, for an answer that the sidecar gives in the daemon's stead. */
  replyHeaders: RawHeaders = [];
  readonly #client: HttpClient;
  readonly #memory: Memory;
  readonly #call: Call;
  readonly #headers: RawHeaders;

  constructor(client: HttpClient, memory: Memory, call: Call, callersHeaders: RawHeaders) {
    this.#client = client;
    this.#memory = memory;
    this.#call = call;
    this.#headers = callersHeaders;
  }

  /** The object that the write's path names now. Rejects if it cannot be read. */
  async current(kind: Kind, view: View, context: Context, signal: AbortSignal): Promise<Seen> {
    const query = view.defaults ? '?insertDefaults=true' : '';
    const reply = await this.#get(kind.template, this.#call.ref, view, query, context, signal);
    const [seen] = reply.status === 200 ? this.#memory.learn(kind, view, 'read', reply.body) : [];
    if (!seen) throw new Error(`reading the ${kind.name} gave status ${reply.status} and no object`);
    this.replyHeaders = reply.headers;
    return seen;
  }

  async networkId(name: string, context: Context, signal: AbortSignal): Promise<string | undefined> {
    const reply = await this.#get('/networks/{name}', name, PLAIN, '?scope=swarm', context, signal);
    const id = field(parseUnambiguous(reply.body), 'Id');
    return reply.status === 200 && typeof id === 'string' ? id : undefined;
  }

  #get(
    template: string,
    ref: string,
    view: View,
    query: string,
    context: Context,
    signal: AbortSignal,
  ): Promise<HttpReply> {
    const path = template.replace(/\{\w+\}/, () => encodeURIComponent(ref));
    const target = `${prefixFor(view, this.#call)}${path}${query}`;
    return this.#client.fetch(
      { method: 'GET', target, headers: sideReadHeaders(this.#headers) },
      { context, template, signal },
    );
  }
}
