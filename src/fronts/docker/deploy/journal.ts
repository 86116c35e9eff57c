// Every write of the command passes the gate here, and each write to a service leaves a record to watch and undo it by.
import { field, type JsonObject, parseUnambiguous } from '../../../json/value.ts';
import type { CallOptions, HttpClient } from '../../../relay/http/client.ts';
import {
  HttpError,
  type HttpReply,
  type HttpRequest,
  header,
  NoReply,
  withoutHeaders,
} from '../../../relay/http/message.ts';
import type { Exchange } from '../../../relay/http/route.ts';
import { queryValue } from '../../../relay/http/target.ts';
import { InFlight } from '../../../relay/in-flight.ts';
import { type Change, type Journal, PermanentError, type Refusal, type Tracking } from '../../../release/contract.ts';
import { sideReadHeaders } from '../../shared/http-write.ts';
import { errorMessage } from '../replies.ts';
import { type Call, recognise } from '../routes.ts';
import { isFromProvisioner } from './callers.ts';
import type { Cluster } from './cluster.ts';
import { Daemon, nameOf } from './daemon.ts';
import { DeferredRemovals } from './deferred-removals.ts';
import { Entries, type Entry } from './entries.ts';
import { imageOf, masked } from './specs.ts';
import { type Answer, answerIn, type Intent, nameIn } from './steps.ts';
import { keepsTasks, runsOneShot, type Survey, survey, wasDown } from './survey.ts';
import { hasBadLabel, WAIT_LABEL } from './workload.ts';

/** These belong to one write, and the journal's own calls must not repeat them. */
const OF_ONE_WRITE: ReadonlySet<string> = new Set(['x-registry-auth', 'traceparent', 'tracestate', 'baggage']);

export function isRecorded({ method }: HttpRequest, { template }: Call): boolean {
  const routes = ['POST /services/create', 'POST /services/{id}/update', 'DELETE /services/{id}'];
  return routes.includes(`${method} ${template}`);
}

export class SwarmJournal implements Journal {
  readonly removals: DeferredRemovals;
  readonly #client: HttpClient;
  readonly #cluster: Cluster;
  readonly #tracking: Tracking;
  readonly #inFlight = new InFlight();
  readonly #entries: Entries;
  /** By the name or id in a write that is under way: the service as it was when the write arrived. */
  readonly #surveys = new Map<string, Survey>();
  /** By the service's name in lower case: its last create or update, if the command was told that this failed. */
  readonly #refusals = new Map<string, Refusal & { entry?: Entry }>();
  /** By the same: the last write that may have been applied though the command was told of an error. */
  readonly #doubts = new Map<string, Entry>();

  /** `client` carries the command's own writes. */
  constructor(client: HttpClient, cluster: Cluster, tracking: Tracking) {
    this.#client = client;
    this.#cluster = cluster;
    this.#tracking = tracking;
    this.#entries = new Entries(cluster);
    this.removals = new DeferredRemovals(cluster, () => (tracking.undoes ? this.#entries.earlierSpecs() : []));
  }

  /** Sends a write that leaves no record. */
  admit<T>(send: () => Promise<T>): Promise<T> {
    return this.#counted(async () => {
      await this.#tracking.gate();
      return send();
    });
  }

  /** Runs the front's handler for a write to a service, which calls `send` once it has its turn, or several times. */
  handle(call: Call, exchange: Exchange, handler: () => Promise<HttpReply>): Promise<HttpReply> {
    const { request } = exchange;
    const body = parseUnambiguous(request.body);
    let name = nameOf(body ?? {}) || call.ref;
    const noteOutcome = (error: string | undefined): void => {
      if (request.method === 'DELETE') return;
      const key = name.toLowerCase();
      const reason = masked(error ?? '', field(body, 'TaskTemplate'));
      if (error === undefined) this.#refusals.delete(key);
      else
        this.#refusals.set(key, {
          kind: 'service',
          name: name || 'with no name',
          reason,
          entry: this.#doubts.get(key),
        });
      this.#doubts.delete(key);
    };
    return this.#counted(async () => {
      try {
        if (this.#tracking.records && hasBadLabel(body))
          throw new HttpError(400, `the label ${WAIT_LABEL} must be healthy, complete or none; the write was not sent`);
        const found = call.ref ? await this.#surveyWhenFree(call, exchange, body) : undefined;
        if (found) {
          name = nameOf(found.service.Spec);
          this.#surveys.set(call.ref, found);
        }
        const reply = await handler();
        if (found && reply.status === 200 && request.method === 'POST') await this.#noteUnsent(found, exchange);
        noteOutcome(reply.status < 300 ? undefined : errorMessage(reply));
        return reply;
      } catch (error) {
        noteOutcome((error as Error).message);
        throw error;
      } finally {
        this.#surveys.delete(call.ref);
      }
    });
  }

  send(request: HttpRequest, options: CallOptions): Promise<HttpReply> {
    const { gate, records } = this.#tracking;
    const call = recognise(request);
    if (!records || !isRecorded(request, call)) return this.admit(() => this.#client.fetch(request, options));
    return this.#counted(async () => {
      const daemon = this.#daemonFor(request, options);
      const intent = await this.#intentOf(daemon, request, call).catch(cannotRecord);
      await gate();
      const reply = await this.#client.fetch(request, options).catch(async (error: unknown) => {
        if (error instanceof NoReply)
          await this.#note(intent, { outcome: 'unknown', at: performance.now() }, request, daemon);
        throw error;
      });
      const answer = answerIn(reply);
      if (answer) await this.#note(intent, answer, request, daemon);
      return reply;
    });
  }

  /** Why the docker CLI should stop waiting for this service, if it should. */
  dismissalOf(id: string): string | undefined {
    return this.#entries.dismissalOf(id);
  }

  known(): Change[] {
    return this.#entries.known();
  }

  refusals(): Refusal[] {
    return [...this.#refusals.values()].filter(({ entry }) => !entry?.step || entry.step === 'none');
  }

  async changes(signal: AbortSignal): Promise<Change[]> {
    await untilAborted(this.#inFlight.idle(), signal);
    return this.#entries.changes(signal);
  }

  complete(signal: AbortSignal): Promise<string[]> {
    return this.removals.complete(signal);
  }

  /** Reads the service, after waiting for the end of a one-shot that the write would stop. */
  async #surveyWhenFree(
    call: Call,
    { request, context, hangUp }: Exchange,
    body?: JsonObject,
  ): Promise<Survey | undefined> {
    const sent = queryValue(call.target, 'rollback') === 'previous' ? undefined : body;
    let found: Survey | undefined;
    const isInTheWay = async (options: CallOptions): Promise<boolean> => {
      if (hangUp.aborted) throw new PermanentError('the caller has hung up');
      const daemon = this.#daemonFor(request, options);
      found = await survey(daemon, call.ref);
      if (!found || !(await runsOneShot(found, sent, this.#cluster.node))) return false;
      return !(await keepsTasks(daemon, found.service, sent));
    };
    if ((await isInTheWay({ context }).catch(cannotRecord)) && found) {
      const subject = { kind: 'service', name: nameOf(found.service.Spec) };
      await this.#tracking.awaitOneShot(subject, (signal) => isInTheWay({ signal }));
    }
    return found;
  }

  /**
   * The guard acknowledges an update unsent if its spec is there already. The command has still asked for that spec to
   * run, so the service is waited for like any other.
   */
  async #noteUnsent(found: Survey, { request, context }: Exchange): Promise<void> {
    if (!this.#tracking.records || this.#entries.has(found.service.ID)) return;
    await this.#note(
      { verb: 'keep', ...found },
      { outcome: 'applied' },
      request,
      this.#daemonFor(request, { context }),
    );
  }

  async #note(intent: Intent, answer: Answer, request: HttpRequest, daemon: Daemon): Promise<void> {
    const entry = { intent, answer, byProvisioner: isFromProvisioner(request) };
    this.#entries.add(entry);
    if (answer.outcome === 'unknown') this.#doubts.set(nameIn(intent).toLowerCase(), entry);
    // The spec is read at once, before another writer or a rollback can replace it. `changes` makes up for a failure.
    else await this.#entries.settle(entry, daemon).catch(() => undefined);
  }

  /** Reads what a write is about to replace. An update is conditional, so if it is applied it replaces just that. */
  async #intentOf(daemon: Daemon, request: HttpRequest, call: Call): Promise<Intent> {
    const body = request.body && parseUnambiguous(request.body);
    if (call.template === '/services/create') {
      const given = field(body, 'Name');
      const name = typeof given === 'string' ? given : '';
      const namesake = name ? await daemon.serviceNamed(name) : undefined;
      return { verb: 'create', name, call, body, namesakeId: namesake?.ID };
    }
    const known = this.#surveys.get(call.ref);
    const isCurrent = known && String(known.service.Version.Index) === queryValue(call.target, 'version');
    const found = isCurrent ? known : await survey(daemon, call.ref);
    if (!found) return { verb: 'miss', ref: call.ref };
    if (request.method === 'DELETE') return { verb: 'remove', service: found.service };
    const rollsBack = queryValue(call.target, 'rollback') === 'previous';
    const replacesAuth =
      rollsBack ||
      Boolean(header(request.headers, 'x-registry-auth')) ||
      queryValue(call.target, 'registryAuthFrom') === 'previous-spec';
    // The write does not wait for this: a stopped container stays until Swarm drops its task.
    const isPinned = imageOf(found.service.Spec.TaskTemplate).includes('@');
    const build = isPinned ? undefined : this.#cluster.node.buildRunBy(found.tasks).catch(() => undefined);
    // A rival's rollout since the write arrived does not make the service one that was down before.
    return { verb: 'update', ...found, wasDown: wasDown(known ?? found), build, call, body, rollsBack, replacesAuth };
  }

  #daemonFor({ headers }: HttpRequest, { context, signal }: CallOptions): Daemon {
    this.#cluster.headers = withoutHeaders(sideReadHeaders(headers), OF_ONE_WRITE);
    return new Daemon(this.#client, { headers: this.#cluster.headers, context, signal });
  }

  async #counted<T>(work: () => Promise<T>): Promise<T> {
    this.#inFlight.begin();
    try {
      return await work();
    } finally {
      this.#inFlight.end();
    }
  }
}

function cannotRecord({ message }: Error): never {
  throw new HttpError(502, `cannot record what the write would replace (${message}); the write was not sent`);
}

function untilAborted(work: Promise<void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(new Error('a write of the command is still in flight'));
    signal.addEventListener('abort', abort);
    // The work may be done already, and then it wins over a signal that has fired.
    if (signal.aborted) setImmediate(abort);
    void work.then(resolve);
  });
}
