// Swarm's part in a deploy, through the Engine API.
import { randomUUID } from 'node:crypto';
import { withTimeout } from '../../abort.ts';
import type { Outgoing } from '../../guard/contract.ts';
import { field, isObject, type Json, type JsonObject } from '../../json/value.ts';
import { Limiter } from '../../limiter.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import {
  header,
  HttpError,
  type HttpReply,
  type HttpRequest,
  type RawHeaders,
  withoutHeaders,
} from '../../relay/http/message.ts';
import {
  type Answer,
  type Cluster,
  type Earlier,
  type Move,
  onlyReads,
  type Plan,
  type Tracker,
} from '../../release/contract.ts';
import type { LockStore } from '../../release/lock-contract.ts';
import type { Change, Held, Intended, IntentEvent, Removal } from '../../release/record.ts';
import { compare } from './compare.ts';
import { CALL_LIMIT_MS, type Daemon, nameOf, refusal, type Service } from './daemon.ts';
import { registryOf } from './earlier-spec.ts';
import { answerIn, type Effect, type Intent, settle } from './effects.ts';
import { ConfigLocks } from './locks.ts';
import { SWARM } from './names.ts';
import { type Draft, keyOf, mustPass, planDrafts, type Planner } from './plan.ts';
import { draftRollback, writeOf } from './rollback.ts';
import { bodyOf, queryOf, type ServiceWrite } from './service-write.ts';
import { type SendUndo, Session } from './session.ts';
import { replicasOf } from './specs.ts';
import { keepsTasks, runsOneShot, type Survey, survey, wasDown } from './survey.ts';
import { stackOf, Surveys } from './surveys.ts';
import { actionOf, specsOf, track } from './tracker.ts';

/** These belong to one write, and the deploy's own calls must not repeat them. */
const OF_ONE_WRITE: ReadonlySet<string> = new Set(['x-registry-auth', 'traceparent', 'tracestate', 'baggage']);

/** Over ssh each connection is a login, and sshd allows ten at a time. */
const SENDS_AT_ONCE = { ssh: 6, other: 32 };

/** What only a proxy can do. A command that only reads has none. */
export interface SwarmFront {
  readonly sendUndo: SendUndo;
  readonly submit: Planner['submit'];
}

export class SwarmCluster implements Cluster<ServiceWrite, Intent, Effect> {
  readonly name = SWARM;
  readonly mayRecordLogs = true;
  readonly locks: LockStore;
  readonly session: Session;
  readonly surveys = new Surveys();
  readonly answerIn = answerIn as Cluster['answerIn'];
  readonly actionOf = actionOf;
  readonly specsOf = specsOf;
  readonly #front: SwarmFront;
  readonly #sends: Limiter;
  /** By the name or id in a write: the service as it was when the write arrived. */
  readonly #inspected = new Map<string, Survey | undefined>();
  /** The ids of the services that the latest plan counts on. */
  #mustPass: ReadonlySet<string> = new Set();

  constructor(client: HttpClient, front: SwarmFront = { sendUndo: onlyReads, submit: onlyReads }) {
    this.locks = new ConfigLocks(client);
    this.session = new Session(client, front.sendUndo);
    this.#front = front;
    this.#sends = new Limiter(SENDS_AT_ONCE[client.upstream.endpoint.transport === 'ssh' ? 'ssh' : 'other']);
  }

  readonly throttle = <T>(send: () => Promise<T>): Promise<T> => this.#sends.run(send);

  locksAt(place: string): LockStore | undefined {
    return place === SWARM ? this.locks : undefined;
  }

  /** Reads the service before a write's turn, and says whether the write would stop a one-shot. */
  async inspect(write: ServiceWrite, signal?: AbortSignal): Promise<{ name?: string; stopsOneShot: boolean }> {
    const sent = queryOf(write, 'rollback') === 'previous' ? undefined : bodyOf(write);
    const daemon = this.#daemonFor(write, signal);
    const found = await this.surveys.of(daemon, write.ref, stackOf(sent), queryOf(write, 'version'));
    this.#inspected.set(write.ref, found);
    if (!found) return { stopsOneShot: false };
    const isRunning = await runsOneShot(found, sent, this.session.node);
    return {
      name: nameOf(found.service.Spec),
      stopsOneShot: isRunning && !(await keepsTasks(daemon, found.service, sent)),
    };
  }

  async intend(write: ServiceWrite, earlier: Earlier<Effect>, outgoing: Outgoing): Promise<Intended<Intent>> {
    const intent = await this.#intentOf(write, outgoing).catch(cannotRecord);
    const name = ('service' in intent ? nameOf(intent.service.Spec) : write.ref) || nameOf(bodyOf(write) ?? {});
    const key = keyOf(name);
    const [body, credentials] = [bodyOf(write), header(write.request.headers, 'x-registry-auth')];
    if (body && credentials) this.session.credentials.set(registryOf(body), credentials);
    return {
      kind: 'service',
      name: name || 'with no name',
      place: SWARM,
      key: name ? key : randomUUID(),
      exists: intent.verb !== 'create',
      removes: intent.verb === 'remove',
      byProvisioner: isFromProvisioner(write.request),
      intent: intent.verb === 'keep' && earlier.has(key) ? { verb: 'repeat' } : intent,
    };
  }

  settle(intent: Intent, answer: Answer, signal?: AbortSignal): Promise<Effect | undefined> {
    return settle(this.session, intent, answer, signal);
  }

  track(change: Change<Intent, Effect>): Tracker {
    return track(change, this.session);
  }

  async remove({ kind, id }: Removal, signal?: AbortSignal): Promise<void> {
    const { session } = this;
    // A service's removal is a write of the deploy like any other, so that an undo would create it again.
    const send = (): Promise<HttpReply> =>
      kind === 'service'
        ? this.#front.submit(this.#withHeaders(writeOf({ ID: id }, undefined)))
        : session.slots.run(() => session.daemon({ signal }).call({ route: `DELETE /${kind}s/{id}`, id }));
    const reply = await send();
    if (reply.status >= 300 && reply.status !== 404) throw refusal(reply);
  }

  async restore(
    { intent: stored, name }: IntentEvent,
    effect: Effect | undefined,
  ): Promise<[Intent, Effect | undefined]> {
    const intent = stored as Intent;
    const specs = [
      field(stored as Json, 'service', 'Spec'),
      ...['before', 'stored'].map((part) => field(effect as unknown as Json, part)),
    ];
    const hasTasks = [intent, effect].every((each) => !each || !('tasks' in each) || Array.isArray(each.tasks));
    const isOfService = (spec: Json | undefined): boolean =>
      spec === undefined || (isObject(spec) && [name, ''].includes(nameOf(spec)));
    if (!hasTasks || typeof intent.verb !== 'string' || !specs.every(isOfService))
      throw new TypeError(`its write to ${name} is malformed`);
    return [intent, effect];
  }

  compare(before: JsonObject, after: JsonObject): ReturnType<Cluster['compare']> {
    return { ...compare(before, after), setsCount: replicasOf(before) !== replicasOf(after) };
  }

  async read(_place: string, _objects: readonly Held[], signal: AbortSignal): Promise<Map<string, JsonObject>> {
    const services = await this.session.daemon({ signal }).list<Service>('services');
    return new Map(services.map(({ Spec }) => [keyOf(nameOf(Spec)), Spec]));
  }

  async planRollback(_place: string, moves: readonly Move[], signal: AbortSignal): Promise<Plan> {
    const { drafts, notes, refusals } = await draftRollback(moves, this.session.daemon({ signal }));
    const plan = await this.plan(drafts);
    return { ...plan, notes, refusals: [...refusals, ...plan.refusals] };
  }

  plan(drafts: readonly Draft[]): Promise<Plan> {
    const { session, throttle } = this;
    this.#mustPass = mustPass(drafts);
    const probe = (request: HttpRequest): Promise<HttpReply> =>
      withTimeout(CALL_LIMIT_MS, [], (signal) => session.client.fetch(request, { signal }));
    return planDrafts(drafts, { daemon: session.daemon(), throttle, submit: this.#front.submit, probe });
  }

  /** From now on, the deploy's own calls carry the headers of this request of the command's. */
  actAs(headers: RawHeaders): void {
    this.session.headers = withoutHeaders(headers, OF_ONE_WRITE);
  }

  #withHeaders(write: ServiceWrite): ServiceWrite {
    const { headers } = this.session;
    return { ...write, headers, request: { ...write.request, headers } };
  }

  /** An update is conditional, so if it is applied it replaces just what is read here. */
  async #intentOf(write: ServiceWrite, { signal, isSkipped }: Outgoing): Promise<Intent> {
    const { request, ref, apiVersion } = write;
    const daemon = this.#daemonFor(write, signal);
    const body = bodyOf(write);
    if (ref === '') {
      const name = nameOf(body ?? {});
      const namesake = name ? await this.throttle(() => daemon.serviceNamed(name)) : undefined;
      return { verb: 'create', name, apiVersion, body, namesakeId: namesake?.ID };
    }
    const known = this.#inspected.get(ref);
    const isCurrent = known && (isSkipped || String(known.service.Version.Index) === queryOf(write, 'version'));
    const found = isCurrent ? known : await survey(daemon, ref);
    const planned = { mustPass: this.#mustPass.has(ref) || undefined };
    // Another writer may have replaced or removed it during an earlier wave. The release is still the planned spec.
    if (write.unchanged)
      return { verb: 'keep', tasks: [], at: 0, ...found, ...planned, service: write.unchanged, isCurrent: true };
    if (!found) return { verb: 'miss' };
    if (isSkipped || request.method === 'DELETE') return { verb: isSkipped ? 'keep' : 'remove', ...found, ...planned };
    const rollsBack = queryOf(write, 'rollback') === 'previous';
    const replacesAuth =
      rollsBack ||
      Boolean(header(request.headers, 'x-registry-auth')) ||
      queryOf(write, 'registryAuthFrom') === 'previous-spec';
    // A rival's rollout since the write arrived does not make the service one that was down before.
    const before = { ...found, ...planned, wasDown: wasDown(known ?? found) };
    return { verb: 'update', ...before, apiVersion, body, rollsBack, replacesAuth };
  }

  #daemonFor({ headers, context }: ServiceWrite, signal: AbortSignal | undefined): Daemon {
    this.actAs(headers);
    return this.session.daemon({ context, signal });
  }
}

export function cannotRecord({ message }: Error): never {
  throw new HttpError(502, `cannot record what the write would replace (${message}); the write was not sent`);
}

/**
 * The docker provider, which Pulumi's is built on, does not name itself. It leaves Go's own user agent in place, and
 * sends registry credentials with each write even if it has none. The answer only adds a line to the summary.
 */
function isFromProvisioner({ headers }: HttpRequest): boolean {
  const isPlainGo = header(headers, 'user-agent')?.startsWith('Go-http-client/') ?? false;
  return isPlainGo && header(headers, 'x-registry-auth') !== undefined;
}
