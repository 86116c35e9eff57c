// The side reads of one write. They carry its caller's headers, and what they see goes into the ledger.
import type { Context } from '@opentelemetry/api';
import type { ServiceWrite } from '../../clusters/swarm/service-write.ts';
import { field, parseUnambiguous } from '../../json/value.ts';
import type { HttpReply, HttpRequest } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { sideReadHeaders } from '../shared/http-write.ts';
import type { Found } from '../shared/swarm/api.ts';
import type { View } from '../shared/swarm/objects.ts';
import { type Engine, isComparable } from './bases.ts';
import type { Kind } from './kinds.ts';
import type { Call } from './routes.ts';

export interface EngineWrite {
  readonly call: Call;
  readonly kind: Kind;
  readonly request: Exchange['request'];
  /** The parent of the side reads' spans. */
  readonly context: Context;
}

export class SideReads {
  readonly write: EngineWrite;
  readonly #engine: Engine;

  constructor(engine: Engine, write: EngineWrite) {
    this.#engine = engine;
    this.write = write;
  }

  /** The object that the write's path names now. Rejects if it cannot be read. */
  async current(view: View, signal: AbortSignal): Promise<Found<HttpReply>> {
    const { kind, call } = this.write;
    const reply = await this.#get(kind.template, call.ref, view.defaults ? '?insertDefaults=true' : '', signal);
    const [seen] = reply.status === 200 ? this.#engine.bases.record(kind, view, 'read', reply.body) : [];
    if (!seen) throw new Error(`reading the ${kind.name} gave status ${reply.status} and no object`);
    return { reply, ...seen };
  }

  async networkId(name: string, signal: AbortSignal): Promise<string | undefined> {
    const reply = await this.#get('/networks/{name}', name, '?scope=swarm', signal);
    const id = field(parseUnambiguous(reply.body), 'Id');
    return reply.status === 200 && typeof id === 'string' ? id : undefined;
  }

  #get(template: string, ref: string, query: string, signal: AbortSignal): Promise<HttpReply> {
    const { call, request, context } = this.write;
    const path = template.replace(/\{\w+\}/, () => encodeURIComponent(ref));
    const target = `${call.apiVersion && isComparable(call) ? `/v${call.apiVersion}` : ''}${path}${query}`;
    const headers = sideReadHeaders(request.headers);
    return this.#engine.client.fetch({ method: 'GET', target, headers }, { context, template, signal });
  }
}

export function serviceWrite({ ref, apiVersion }: Call, request: HttpRequest, context: Context): ServiceWrite {
  return { request, ref, apiVersion, headers: sideReadHeaders(request.headers), context };
}
