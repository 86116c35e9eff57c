// Every write of the command passes the gate here, and each write to a service leaves a record to watch and undo it by.
import { field, parseUnambiguous } from '../../../json/value.ts';
import type { CallOptions, HttpClient } from '../../../relay/http/client.ts';
import {
  HttpError,
  type HttpReply,
  type HttpRequest,
  header,
  NoReply,
  type RawHeaders,
  withoutHeaders,
} from '../../../relay/http/message.ts';
import type { Exchange } from '../../../relay/http/route.ts';
import { queryValue } from '../../../relay/http/target.ts';
import { InFlight } from '../../../relay/in-flight.ts';
import type { Change, Journal, WriteGate } from '../../../release/contract.ts';
import { sideReadHeaders } from '../../shared/http-write.ts';
import { classify, errorMessage } from '../replies.ts';
import { type Call, recognise } from '../routes.ts';
import { toChanges } from './changes.ts';
import { Daemon, nameOf } from './daemon.ts';
import { type Answer, type Intent, type Step, settle } from './steps.ts';

/** These belong to one write, and the journal's own calls must not repeat them. */
const OF_ONE_WRITE: ReadonlySet<string> = new Set(['x-registry-auth', 'traceparent', 'tracestate', 'baggage']);
/** With these words the daemon gives up on a write that the managers may still commit. */
const GAVE_UP = /deadline|leader|cancel|unavailable/i;

export interface JournalOptions {
  readonly client: HttpClient;
  /** For the calls that follow the command, which come many at a time. */
  readonly pooled: HttpClient;
  readonly gate: WriteGate;
  readonly records: boolean;
}

interface Entry {
  readonly intent: Intent;
  readonly answer: Answer;
  /** Absent until it is known what the write stored. */
  step?: Step | 'none';
}

export function isRecorded({ method }: HttpRequest, { template }: Call): boolean {
  const routes = ['POST /services/create', 'POST /services/{id}/update', 'DELETE /services/{id}'];
  return routes.includes(`${method} ${template}`);
}

export class SwarmJournal implements Journal {
  readonly #options: JournalOptions;
  readonly #inFlight = new InFlight();
  readonly #entries: Entry[] = [];
  /** Those of the command's latest write. The wait and the undo carry them, and so have no rights but the command's. */
  #headers: RawHeaders = [];

  constructor(options: JournalOptions) {
    this.#options = options;
  }

  /** Sends a write that leaves no record. */
  admit<T>(send: () => Promise<T>): Promise<T> {
    return this.#counted(async () => {
      await this.#options.gate();
      return send();
    });
  }

  send(request: HttpRequest, options: CallOptions): Promise<HttpReply> {
    const { client, gate, records } = this.#options;
    const call = recognise(request);
    if (!records || !isRecorded(request, call)) return this.admit(() => client.fetch(request, options));
    return this.#counted(async () => {
      const daemon = this.#daemonFor(request, options);
      const intent = await intentOf(daemon, request, call).catch(({ message }: Error) => {
        throw new HttpError(502, `cannot record what the write would replace (${message}); the write was not sent`);
      });
      await gate();
      const reply = await client.fetch(request, options).catch((error: unknown) => {
        const answer = { outcome: 'unknown', at: performance.now() } as const;
        if (error instanceof NoReply) this.#entries.push({ intent, answer });
        throw error;
      });
      const answer = answerIn(reply);
      if (!answer) return reply;
      const entry: Entry = { intent, answer };
      this.#entries.push(entry);
      // The spec is read at once, before another writer or a rollback can replace it. `changes` makes up for a failure.
      if (answer.outcome === 'applied') entry.step = await settle(daemon, intent, answer).catch(() => undefined);
      return reply;
    });
  }

  /**
   * Runs the front's handler for a write. The guard acknowledges an update unsent if its spec is there already, but the
   * command has still asked for that spec to run, so the service is waited for like any other.
   */
  acknowledging(call: Call, { request, context }: Exchange, handle: () => Promise<HttpReply>): Promise<HttpReply> {
    const isUpdate = call.role.is === 'update' && isRecorded(request, call);
    if (!isUpdate || !this.#options.records) return handle();
    return this.#counted(async () => {
      const reply = await handle();
      if (reply.status !== 200 || this.#entries.some((entry) => isAbout(entry, call.ref))) return reply;
      const service = await this.#daemonFor(request, { context }).service(call.ref);
      if (!service) return reply;
      const intent = { verb: 'keep', service } as const;
      this.#entries.push({ intent, answer: { outcome: 'applied' } });
      return reply;
    });
  }

  known(): [] {
    return [];
  }

  refusals(): [] {
    return [];
  }

  async changes(signal: AbortSignal): Promise<Change[]> {
    await untilAborted(this.#inFlight.idle(), signal);
    const { client, pooled } = this.#options;
    const headers = this.#headers;
    const daemon = new Daemon(pooled, { headers, signal });
    const steps: Step[] = [];
    for (const entry of this.#entries) {
      entry.step ??= await settle(daemon, entry.intent, entry.answer, signal);
      if (entry.step !== 'none') steps.push(entry.step);
    }
    return toChanges(steps, { client, pooled, headers });
  }

  #daemonFor({ headers }: HttpRequest, { context }: CallOptions): Daemon {
    this.#headers = withoutHeaders(sideReadHeaders(headers), OF_ONE_WRITE);
    return new Daemon(this.#options.client, { headers: this.#headers, context });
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

/** Reads what a write is about to replace. An update is conditional, so if it is applied it replaces just that. */
async function intentOf(daemon: Daemon, request: HttpRequest, call: Call): Promise<Intent> {
  const body = request.body && parseUnambiguous(request.body);
  if (call.template === '/services/create') {
    const given = field(body, 'Name');
    const name = typeof given === 'string' ? given : '';
    const namesake = name ? await daemon.serviceNamed(name) : undefined;
    return { verb: 'create', name, call, body, namesakeId: namesake?.ID };
  }
  const service = await daemon.service(call.ref);
  if (!service) return { verb: 'miss', ref: call.ref };
  if (request.method === 'DELETE') return { verb: 'remove', service };
  const rollsBack = queryValue(call.target, 'rollback') === 'previous';
  const replacesAuth =
    rollsBack ||
    Boolean(header(request.headers, 'x-registry-auth')) ||
    queryValue(call.target, 'registryAuthFrom') === 'previous-spec';
  return { verb: 'update', service, tasks: await daemon.tasks([service.ID]), call, body, rollsBack, replacesAuth };
}

/** Undefined if the reply proves that nothing was applied. */
function answerIn(reply: HttpReply): Answer | undefined {
  const { status } = classify(reply);
  if (status === 'applied') {
    const id = field(parseUnambiguous(reply.body), 'ID');
    return { outcome: 'applied', id: typeof id === 'string' ? id : undefined };
  }
  if (status !== 'failed' || reply.status < 500) return undefined;
  const mayComeLate = reply.status > 500 || GAVE_UP.test(errorMessage(reply));
  return { outcome: 'unknown', at: mayComeLate ? performance.now() : Number.NEGATIVE_INFINITY };
}

function isAbout({ intent, step }: Entry, ref: string): boolean {
  if (step && step !== 'none') return step.id.startsWith(ref) || step.name === ref;
  return intent.verb === 'keep' && (intent.service.ID === ref || nameOf(intent.service.Spec) === ref);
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
