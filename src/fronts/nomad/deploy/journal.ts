// Every write of a deploy's command passes here: it asks the gate, and what it does to a job is recorded.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@opentelemetry/api';
import { LostReply, objectKey, type Sent } from '../../../guard/contract.ts';
import { digits, pick } from '../../../json/in-place.ts';
import { HttpError, type HttpReply, type HttpRequest } from '../../../relay/http/message.ts';
import type { Route } from '../../../relay/http/route.ts';
import { whenAborted } from '../../../release/clock.ts';
import type { Change, Journal, Refusal, Tracking } from '../../../release/contract.ts';
import type { NomadContext } from '../context.ts';
import type { Address } from '../identify-job.ts';
import type { Job } from '../job.ts';
import type { Call } from '../routes.ts';
import { SideReads } from '../side-reads.ts';
import { JobReads } from './api.ts';
import { JobEvents } from './events.ts';
import { Limiter } from '../../shared/limiter.ts';
import { isOneShotRunning, wouldStopOneShot } from './one-shots.ts';
import { Refusals } from './refusals.ts';
import { deployRoute } from './routes.ts';
import { type SentWrite, verbOf } from './steps.ts';
import { Waiters } from './waiters.ts';
import { type Deploy, subjectOf, WrittenJob } from './written-job.ts';

/** Of the twenty connections for ordinary calls, some stay for the command, and an undo never queues behind a wait. */
const AT_ONCE = { readings: 12, undos: 8 };

export interface JobWrite {
  readonly call: Call;
  readonly address: Address;
  /** As it is sent. */
  readonly body: Buffer;
  readonly context: Context;
  readonly signal: AbortSignal;
}

type Transmit = () => Promise<Sent<HttpReply>>;

export class NomadJournal implements Journal {
  readonly refused = new Refusals();
  readonly waiters: Waiters;
  readonly #nomad: NomadContext;
  readonly #tracking: Tracking;
  readonly #lockFor: (address: Address) => Promise<void>;
  readonly #deploy: Deploy;
  readonly #jobs = new Map<string, WrittenJob>();
  readonly #inFlight = new Set<Promise<unknown>>();

  /** `lockFor` takes the deploy's lock in a job's namespace. It may wait long, so it belongs before the job's turn. */
  constructor(nomad: NomadContext, tracking: Tracking, lockFor: (address: Address) => Promise<void>) {
    this.#nomad = nomad;
    this.#tracking = tracking;
    this.#lockFor = lockFor;
    this.waiters = new Waiters(nomad);
    this.#deploy = {
      nomad,
      startedAtMs: Date.now(),
      events: new JobEvents(nomad.pools.endless, () => [...this.#jobs.values()].map(({ address }) => address)),
      readings: new Limiter(AT_ONCE.readings),
      undos: new Limiter(AT_ONCE.undos),
      dismissWaiters: ({ address }, reason) => this.waiters.dismiss(address.job, reason),
    };
  }

  get records(): boolean {
    return this.#tracking.records;
  }

  /** The route that a request takes during a deploy, given the one that it would take otherwise. */
  route(call: Call, request: HttpRequest, usual: Route): Route {
    return deployRoute(this.#nomad, this, call, request, usual);
  }

  /** Whatever a write may have to wait long for. It would otherwise hold the job's turn, and use up its own deadline. */
  async beforeTurn(call: Call, address: Address, body: Buffer, hangUp: AbortSignal): Promise<void> {
    // Nomad refuses a body that names no job. A deployment's route may not show which namespace it is about.
    if (address.job.id === '' || call.role === 'deployment') return;
    await this.#lockFor(address).catch(refuseUnsent);
    const verb = verbOf(call, address, body);
    const reads = new JobReads(this.#nomad, this.#nomad.pools.ordinary, address);
    if (!verb || !(await wouldStopOneShot({ verb, body }, reads, hangUp).catch(refuseUnsent))) return;
    const isRunning = async (signal: AbortSignal): Promise<boolean> =>
      !hangUp.aborted && isOneShotRunning(reads, signal);
    await this.#tracking.awaitOneShot(subjectOf(address.job), isRunning).catch(refuseUnsent);
    if (hangUp.aborted) throw new HttpError(503, 'the caller hung up; the write was not sent');
  }

  /** Sends a job's write, during its turn. Throws NotSent if the gate refuses it, or it cannot be recorded. */
  send(write: JobWrite, transmit: Transmit): Promise<Sent<HttpReply>> {
    const verb = this.records ? verbOf(write.call, write.address, write.body) : undefined;
    const sending = verb ? this.#record(write, verb, transmit) : this.#tracking.gate().then(transmit);
    this.#hold(sending.catch((error: unknown) => (error instanceof LostReply ? error.pending : undefined)));
    return sending;
  }

  /** Sends a write that takes no job's turn, such as a dispatch or a variable. It too needs the lock. */
  gated<Reply>(send: () => Promise<Reply>): Promise<Reply> {
    const sending = this.#tracking.gate().then(send, refuseUnsent);
    this.#hold(sending);
    return sending;
  }

  /** Records, during its turn, a register that is acknowledged unsent. The job that it asked for is waited for too. */
  async acknowledged(address: Address, stored: Job, context: Context, signal: AbortSignal): Promise<void> {
    if (!this.records) return;
    const job = await this.jobAt(address, context);
    await job.readBefore(new JobReads(this.#nomad, this.#nomad.pools.writes, address, context), signal);
    job.confirmed(address, stored);
  }

  wroteVariable(): void {
    this.#deploy.variableAtMs = performance.now();
  }

  async jobAt(address: Address, context: Context): Promise<WrittenJob> {
    const { regions, pools } = this.#nomad;
    const key = objectKey(await regions.object(new SideReads(pools.writes, this.#nomad, address, context), 'job'));
    const job = this.#jobs.get(key) ?? new WrittenJob(this.#deploy, address);
    this.#jobs.set(key, job);
    return job;
  }

  known(): Change[] {
    return [...this.#jobs.values()].flatMap((job) => job.change() ?? []);
  }

  refusals(): Refusal[] {
    return this.refused.list();
  }

  async changes(signal: AbortSignal): Promise<Change[]> {
    const gaveUp = signal.aborted ? sleep(0) : whenAborted(signal);
    const hasEnded = await Promise.race([Promise.all(this.#inFlight).then(() => true), gaveUp.then(() => false)]);
    if (!hasEnded) throw new Error('Nomad has not answered a write');
    // A job that cannot be read now is asked about again by its own wait or undo.
    await Promise.allSettled([...this.#jobs.values()].map((job) => job.settle(job.reads(), signal)));
    return this.known();
  }

  #hold(work: Promise<unknown>): void {
    const ended: Promise<unknown> = work.catch(() => undefined).finally(() => this.#inFlight.delete(ended));
    this.#inFlight.add(ended);
  }

  async #record(write: JobWrite, verb: SentWrite['verb'], transmit: Transmit): Promise<Sent<HttpReply>> {
    const { address, body, context, signal } = write;
    const reads = new JobReads(this.#nomad, this.#nomad.pools.writes, address, context);
    const job = await this.jobAt(address, context);
    const unsettled = { verb, body, from: await job.readBefore(reads, signal) };
    const byProvisioner = this.#nomad.isFromProvider(address.headers);
    job.isApplied = false;
    await this.#tracking.gate();
    const sent = await transmit().catch((error: unknown) => {
      const lost = error instanceof LostReply && Promise.allSettled([error.pending]);
      if (lost) job.sent(address, { ...unsettled, lost }, byProvisioner);
      throw error;
    });
    const { status, body: reply } = sent.reply;
    if (sent.status === 'stale' || (status >= 300 && status < 500)) return sent;
    this.waiters.readmit(address.job);
    const acknowledged = status === 200 ? digits(pick(reply, 'jobmodifyindex').jobmodifyindex) : undefined;
    job.sent(address, { ...unsettled, acknowledged, lost: sent.lost && Promise.resolve() }, byProvisioner);
    // The command gets its reply even if this read fails. The next write, or the end of the command, reads again.
    if (!sent.lost) await job.settle(reads, signal).catch(() => undefined);
    return sent;
  }
}

function refuseUnsent({ message }: Error): never {
  throw new HttpError(503, message);
}
