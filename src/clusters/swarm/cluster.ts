// Swarm's part in a deploy, through the Engine API.
import { randomUUID } from 'node:crypto';
import type { Context } from '@opentelemetry/api';
import type { Outgoing } from '../../guard/contract.ts';
import { type JsonObject, parseUnambiguous } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { header, HttpError, type HttpRequest, type RawHeaders, withoutHeaders } from '../../relay/http/message.ts';
import { parseTarget, queryValue } from '../../relay/http/target.ts';
import type { Answer, Cluster, Earlier, Tracker } from '../../release/contract.ts';
import type { LockStore } from '../../release/lock-contract.ts';
import type { Change, Intended, Removal } from '../../release/record.ts';
import { type Daemon, nameOf, refusal } from './daemon.ts';
import { answerIn, type Effect, type Intent, settle } from './effects.ts';
import { ConfigLocks } from './locks.ts';
import type { Versioned } from './predict-stored.ts';
import { type SendUndo, Session } from './session.ts';
import { keepsTasks, runsOneShot, type Survey, survey, wasDown } from './survey.ts';
import { actionOf, track } from './tracker.ts';

/** A create, an update or a removal of a service. */
export interface ServiceWrite extends Versioned {
  readonly request: HttpRequest;
  /** The id or name in the path. Empty for a create. */
  readonly ref: string;
  /** The caller's, as side reads send them. */
  readonly headers: RawHeaders;
  /** The parent of the side reads' spans. */
  readonly context: Context;
}

/** These belong to one write, and the deploy's own calls must not repeat them. */
const OF_ONE_WRITE: ReadonlySet<string> = new Set(['x-registry-auth', 'traceparent', 'tracestate', 'baggage']);

export class SwarmCluster implements Cluster<ServiceWrite, Intent, Effect> {
  readonly name = 'swarm';
  readonly locks: LockStore;
  readonly session: Session;
  readonly answerIn = answerIn as Cluster['answerIn'];
  readonly actionOf = actionOf;
  /** By the name or id in a write: the service as it was when the write arrived. */
  readonly #surveys = new Map<string, Survey | undefined>();

  constructor(client: HttpClient, send: SendUndo) {
    this.locks = new ConfigLocks(client);
    this.session = new Session(client, send);
  }

  /** Reads the service before a write's turn, and says whether the write would stop a one-shot. */
  async inspect(write: ServiceWrite, signal?: AbortSignal): Promise<{ name?: string; stopsOneShot: boolean }> {
    const sent = queryOf(write, 'rollback') === 'previous' ? undefined : bodyOf(write);
    const daemon = this.#daemonFor(write, signal);
    const found = await survey(daemon, write.ref);
    this.#surveys.set(write.ref, found);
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
    const key = `service/${name.toLowerCase()}`;
    return {
      kind: 'service',
      name: name || 'with no name',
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
    const reply = await session.slots.run(() =>
      session.daemon({ signal }).call({ route: `DELETE /${kind}s/{id}`, id }),
    );
    if (reply.status >= 300 && reply.status !== 404) throw refusal(reply);
  }

  /** An update is conditional, so if it is applied it replaces just what is read here. */
  async #intentOf(write: ServiceWrite, { signal, isSkipped }: Outgoing): Promise<Intent> {
    const { request, ref, apiVersion } = write;
    const daemon = this.#daemonFor(write, signal);
    const body = bodyOf(write);
    if (ref === '') {
      const name = nameOf(body ?? {});
      const namesake = name ? await daemon.serviceNamed(name) : undefined;
      return { verb: 'create', name, apiVersion, body, namesakeId: namesake?.ID };
    }
    const known = this.#surveys.get(ref);
    const isCurrent = known && (isSkipped || String(known.service.Version.Index) === queryOf(write, 'version'));
    const found = isCurrent ? known : await survey(daemon, ref);
    if (!found) return { verb: 'miss' };
    if (isSkipped || request.method === 'DELETE') return { verb: isSkipped ? 'keep' : 'remove', ...found };
    const rollsBack = queryOf(write, 'rollback') === 'previous';
    const replacesAuth =
      rollsBack ||
      Boolean(header(request.headers, 'x-registry-auth')) ||
      queryOf(write, 'registryAuthFrom') === 'previous-spec';
    // A rival's rollout since the write arrived does not make the service one that was down before.
    return { verb: 'update', ...found, wasDown: wasDown(known ?? found), apiVersion, body, rollsBack, replacesAuth };
  }

  #daemonFor({ headers, context }: ServiceWrite, signal: AbortSignal | undefined): Daemon {
    this.session.headers = withoutHeaders(headers, OF_ONE_WRITE);
    return this.session.daemon({ context, signal });
  }
}

export function cannotRecord({ message }: Error): never {
  throw new HttpError(502, `cannot record what the write would replace (${message}); the write was not sent`);
}

function bodyOf({ request: { body } }: ServiceWrite): JsonObject | undefined {
  return body && parseUnambiguous(body);
}

function queryOf({ request }: ServiceWrite, name: string): string | undefined {
  return queryValue(parseTarget(request.target), name);
}

/**
 * The docker provider, which Pulumi's is built on, does not name itself. It leaves Go's own user agent in place, and
 * sends registry credentials with each write even if it has none. The answer only adds a line to the summary.
 */
function isFromProvisioner({ headers }: HttpRequest): boolean {
  const isPlainGo = header(headers, 'user-agent')?.startsWith('Go-http-client/') ?? false;
  return isPlainGo && header(headers, 'x-registry-auth') !== undefined;
}
