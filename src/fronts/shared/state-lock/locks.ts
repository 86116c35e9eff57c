// Terraform's state locks in an object store: what a front calls for each request that touches a lock or its state.
import type { Context } from '@opentelemetry/api';
import { withTimeout } from '../../../abort.ts';
import type { Sent } from '../../../guard/contract.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import {
  HttpError,
  type HttpReply,
  header,
  type RawHeaders,
  type ReplyHead,
  withoutHeaders,
} from '../../../relay/http/message.ts';
import type { StreamedReply } from '../../../relay/http/route.ts';
import { InFlight } from '../../../relay/in-flight.ts';
import type { FrontContext } from '../../front.ts';
import { refuseUnsent } from '../http-write.ts';
import {
  acquire,
  checkHolder,
  confirmState,
  type LockTurn,
  outcomeOf,
  release,
  renew,
  type SendLock,
} from './rules.ts';
import { Runs } from './runs.ts';
import { Denied, MAX_LOCK_BYTES, type ObjectStore, parseLock, readWhole, type StoreCall } from './store.ts';

/** One run's dealings with one lock. */
export interface LockRef {
  /** Tells this run of Terraform from every other that uses the sidecar. */
  readonly run: string;
  /** Names the container among all that the front can reach, as in `ACCOUNT/CONTAINER`. */
  readonly container: string;
  /** The lock object's name, decoded. */
  readonly lockName: string;
}

/** One request for a lock or its state. */
export interface LockRequest extends LockRef {
  readonly store: ObjectStore;
  /** The server span. */
  readonly context: Context;
  readonly hangUp: AbortSignal;
  /** Words a refusal in the API's shape: 412 for a lock that is held, 409 for one that was lost, or 503. */
  readonly errorReply: (error: HttpError) => HttpReply;
}

export interface LockPut {
  readonly body: Buffer;
  /** It has `If-None-Match: *`, so it asks for the lock. Any other PUT is a renewal. */
  readonly conditional: boolean;
  readonly send: SendLock;
}

/** The PUT of a lock with these headers. `sendWith` gets them, less the condition where the rules want none. */
export function lockPut(
  body: Buffer,
  headers: RawHeaders,
  sendWith: (headers: RawHeaders, call: StoreCall) => Promise<HttpReply>,
): LockPut {
  const conditional = header(headers, 'if-none-match') === '*';
  const unconditional = conditional ? withoutHeaders(headers, new Set(['if-none-match'])) : headers;
  return {
    body,
    conditional,
    send: (keepsCondition, call) => sendWith(keepsCondition ? headers : unconditional, call),
  };
}

export interface StatePut<Reply> {
  readonly stateName: string;
  /** In hex, if the caller gave it. It stands in for a reply that has no ETag. */
  readonly bodyMd5?: string;
  /** Streams the caller's PUT. The route's idle limit bounds it. */
  readonly send: (context: Context) => Promise<Reply>;
}

/** Each write resolves to the caller's reply, or rejects with an HttpError. */
export class StateLocks {
  readonly #front: string;
  readonly #context: FrontContext;
  readonly #runs: Runs;
  readonly #uploads = new InFlight();
  #used = false;

  constructor(front: string, context: FrontContext) {
    this.#front = front;
    this.#context = context;
    this.#runs = new Runs(context.clock);
  }

  /** Whether any lock has been asked for or deleted here. */
  get used(): boolean {
    return this.#used;
  }

  /** Resolves when no state is being written. */
  uploadsFinished(): Promise<void> {
    return this.#uploads.idle();
  }

  /** A body that is no lock goes as it came, and gets the upstream's own answer. */
  async putLock(request: LockRequest, { body, conditional, send }: LockPut): Promise<HttpReply> {
    const lock = parseLock(body);
    if (!lock) {
      const signal = AbortSignal.timeout(this.#context.limits.writeTimeoutMs);
      return send(conditional, { context: request.context, signal });
    }
    this.#used = true;
    const [step, rule] = conditional ? ['acquire', acquire] : ['renew', renew];
    return this.#inTurn(request, 'lock', step, request.lockName, (turn) => rule(turn, lock.id, send));
  }

  /** `send` sends the caller's DELETE, and may be called several times. */
  deleteLock(request: LockRequest, send: (call: StoreCall) => Promise<HttpReply>): Promise<HttpReply> {
    this.#used = true;
    return this.#inTurn(request, 'lock', 'release', request.lockName, (turn) => release(turn, send));
  }

  /**
   * What to answer a run's own read of a lock with, given the reply that `client` got.
   *
   * Terraform reads the lock after a refusal, and gives up in spite of `-lock-timeout` if it has just been released. So
   * that one 404 is replaced by the lock that caused the refusal.
   */
  async answerRead(
    ref: LockRef,
    reply: HttpReply | StreamedReply,
    client: HttpClient,
  ): Promise<HttpReply | StreamedReply> {
    if (reply.status === 404) {
      const refusedFor = this.#runs.takeRefusal(keyOf(ref));
      return refusedFor ? { status: 200, headers: ['Content-Type', 'application/json'], body: refusedFor } : reply;
    }
    const mayBeLock = reply.status === 200 && Number(header(reply.headers, 'content-length')) <= MAX_LOCK_BYTES;
    if (!mayBeLock || !('stream' in reply)) return reply;
    const whole = await readWhole(client, reply, 'GET', this.#context.limits.writeTimeoutMs);
    this.lockWasRead(ref, whole.body);
    return whole;
  }

  /** Notes which lock the run has seen, and forgets the one for which it was refused. */
  lockWasRead(ref: LockRef, body: Buffer): void {
    const key = keyOf(ref);
    this.#runs.takeRefusal(key);
    const lock = parseLock(body);
    if (lock) this.#runs.seen.set(key, lock.id);
  }

  /** Whether the run took this lock and has not released it. Only then is the object beside the lock its state. */
  hasTaken(ref: LockRef): boolean {
    return this.#runs.taken.has(keyOf(ref));
  }

  /** For a run that `hasTaken` the lock. The state has a turn of its own, so that a long upload holds up no renewal. */
  async putState<Reply extends HttpReply | StreamedReply>(
    request: LockRequest,
    { stateName, bodyMd5, send }: StatePut<Reply>,
  ): Promise<Reply | HttpReply> {
    const { clock, limits } = this.#context;
    const id = this.#runs.taken.get(keyOf(request)) ?? '';
    const write = async (turn: LockTurn): Promise<Sent<Reply | HttpReply>> => {
      // The guard sets no deadline for a write that streams, so each side read gets one here.
      const bounded = <T>(rule: (turn: LockTurn) => Promise<T>): Promise<T> =>
        withTimeout(limits.writeTimeoutMs, [], (signal) => rule({ ...turn, call: { ...turn.call, signal } }), clock);
      const refusal = await bounded((each) => checkHolder(each, id));
      if (refusal) return refusal;
      const reply = await send(turn.call.context);
      return bounded((each) => confirmState(each, stateName, reply, bodyMd5));
    };
    this.#uploads.begin();
    try {
      return await this.#inTurn(request, 'state', 'write', stateName, write);
    } finally {
      this.#uploads.end();
    }
  }

  async #inTurn<Reply extends ReplyHead>(
    request: LockRequest,
    kind: 'lock' | 'state',
    step: string,
    name: string,
    rule: (turn: LockTurn) => Promise<Sent<Reply>>,
  ): Promise<Reply | HttpReply> {
    const { guard, writes, policy, telemetry, clock } = this.#context;
    const { hangUp } = request;
    const object = { cluster: this.#front, kind, id: `${request.container}/${name}` };
    const record = writes.begin({ front: this.#front, object, policy, verb: step }, request.context);
    record.note('lock.step', step);
    const shared = { ...request, runs: this.#runs, key: keyOf(request), record, tracer: telemetry.tracer, clock };
    const send = (signal: AbortSignal): Promise<Sent<Reply | HttpReply>> =>
      rule({ ...shared, call: { context: record.context, signal } }).catch((error: unknown) => {
        if (error instanceof Denied) return outcomeOf(error.reply);
        throw error;
      });
    const streams = kind === 'state';
    const write = { object, policy, observer: record, hangUp, streams, send };
    const { reply, outcome } = await guard.write(write).catch(refuseUnsent);
    return { ...reply, headers: [...reply.headers, 'Specgate-Outcome', outcome] };
  }
}

function keyOf({ run, container, lockName }: LockRef): string {
  return JSON.stringify([run, container, lockName]);
}
