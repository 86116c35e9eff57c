// Answers the service writes of `docker stack deploy` as the daemon would, and keeps them for a plan.
import type { SwarmCluster } from '../../clusters/swarm/cluster.ts';
import { nameOf, type Service } from '../../clusters/swarm/daemon.ts';
import type { Draft } from '../../clusters/swarm/plan.ts';
import { asStored } from '../../clusters/swarm/predict-stored.ts';
import { bodyOf, queryOf, type ServiceWrite } from '../../clusters/swarm/service-write.ts';
import type { JsonObject } from '../../json/value.ts';
import type { HttpReply, HttpRequest } from '../../relay/http/message.ts';
import type { Exchange, Route } from '../../relay/http/route.ts';
import type { Plan } from '../../release/contract.ts';
import { nameList } from '../../release/summary.ts';
import { checkNesting, requestKeep, sideReadHeaders } from '../shared/http-write.ts';
import { SPELLING, SWARM_FIELDS, swarmKeep } from '../shared/swarm/keep.ts';
import type { Engine } from './bases.ts';
import { KINDS } from './kinds.ts';
import { jsonReply, UPDATED } from './replies.ts';
import { recognise, SERVICE_WRITES } from './routes.ts';
import { serviceWrite } from './side-reads.ts';

export class Collector {
  readonly #writes: ServiceWrite[] = [];
  #hasBegun = false;

  constructor(
    private readonly engine: Engine,
    private readonly swarm: SwarmCluster,
    private readonly stack: string,
  ) {
    swarm.surveys.forget();
  }

  /** Undefined for any request but a write to a service. */
  route(request: HttpRequest): Route | undefined {
    const { engine, swarm, stack } = this;
    const call = recognise(request);
    const route = `${request.method} ${call.template}`;
    if (!this.#hasBegun || route === 'GET /services') swarm.actAs(sideReadHeaders(request.headers));
    if (!this.#hasBegun) void swarm.session.prepareForPlan(() => swarm.surveys.ofStack(swarm.session.daemon(), stack));
    this.#hasBegun = true;
    if (!SERVICE_WRITES.includes(route)) return undefined;
    const handle = async ({ request: whole }: Exchange): Promise<HttpReply> => {
      checkNesting(whole.body, engine.sidecar.limits.maxDepth);
      this.#writes.push(serviceWrite(call, whole, engine.sidecar.telemetry.parent));
      return call.ref === '' ? jsonReply(201, { ID: 'planned' }) : UPDATED;
    };
    return { mode: 'buffer', template: call.template, handle };
  }

  async plan(): Promise<Plan> {
    const { swarm, stack } = this;
    const daemon = swarm.session.daemon();
    const surveys = await swarm.surveys.ofStack(daemon, stack);
    const services = surveys.map(({ service }) => service);
    const byId = new Map(surveys.map((survey) => [survey.service.ID, survey]));
    const draftOf = async (write: ServiceWrite): Promise<Draft> => {
      const survey = byId.get(write.ref);
      const known = survey?.service;
      const isCurrent =
        known && (queryOf(write, 'version') ?? String(known.Version.Index)) === String(known.Version.Index);
      const service = isCurrent || write.ref === '' ? known : await swarm.throttle(() => daemon.service(write.ref));
      const sent = bodyOf(write);
      if (!sent && write.request.method !== 'DELETE') throw new Error('a service in the stack cannot be read');
      const next = sent && service ? this.#withKept(write, sent, service) : sent;
      const name = nameOf(service?.Spec ?? sent ?? {}) || write.ref;
      return { name, service, survey, current: service?.Spec, next, write };
    };
    const drafts = await Promise.all(this.#writes.map(draftOf));
    const plan = await swarm.plan(drafts);
    const written = new Set(this.#writes.map(({ ref }) => ref));
    const strays = services.filter(({ ID }) => !written.has(ID)).map(({ Spec }) => nameOf(Spec));
    const note = `in the stack, but no longer in its file: ${nameList(strays)}; --prune removes such services`;
    return strays.length > 0 ? { ...plan, notes: [...plan.notes, note] } : plan;
  }

  /** What the guard will make of the spec under `--keep`. */
  #withKept({ request, apiVersion }: ServiceWrite, sent: JsonObject, { Spec, Version }: Service): JsonObject {
    const paths = requestKeep(request.headers, this.engine.sidecar.keep, SWARM_FIELDS);
    const keep = swarmKeep(paths, KINDS.service, SPELLING.engine);
    return keep
      ? (keep(asStored(sent, { apiVersion }), { version: String(Version.Index), spec: Spec }).spec as JsonObject)
      : sent;
  }
}
