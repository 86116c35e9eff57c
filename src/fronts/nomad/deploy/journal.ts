// Every write of a deploy's command passes here: it asks the gate, and what it does to a job is recorded.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@opentelemetry/api';
import { LostReply, NotSent, objectKey, type Sent } from '../../../guard/contract.ts';
import { digits, pick } from '../../../json/in-place.ts';
import { HttpError, type HttpReply, type HttpRequest } from '../../../relay/http/message.ts';
import type { Route, StreamExchange } from '../../../relay/http/route.ts';
import { isTrue, queryValue } from '../../../relay/http/target.ts';
import { alwaysFailed, type Change, type Journal, type Tracking, type WriteGate } from '../../../release/contract.ts';
import { sideReadHeaders } from '../../shared/http-write.ts';
import type { NomadContext } from '../context.ts';
import { type Address, jobInPath } from '../identify-job.ts';
import type { Job } from '../job.ts';
import { jobName } from '../regions.ts';
import type { Call } from '../routes.ts';
import { HOLD_AFTER_LOST_REPLY_MS } from '../sends.ts';
import { SideReads } from '../side-reads.ts';
import { JobReads } from './api.ts';
import { JobEvents } from './events.ts';
import { type SentWrite, type Step, stepOf, withStep } from './steps.ts';
import { undoJob } from './undo.ts';
import { watchJob } from './watch.ts';

/** Creating a volume, the slowest of the writes that touch no job, can take minutes. */
const OTHER_WRITE_IDLE_MS = 600_000;

export interface JobWrite {
  readonly call: Call;
  readonly address: Address;
  /** As it is sent. */
  readonly body: Buffer;
  readonly context: Context;
  readonly signal: AbortSignal;
}

type Transmit = () => Promise<Sent<HttpReply>>;

/** The guard gives a job one write at a time, so only one write changes an entry at a time. */
interface Entry {
  /** That of the latest write, whose token the wait and the undo use. */
  address: Address;
  steps: Step[];
  /** The source of the job from before the command. Nomad drops it with that version. */
  submission?: Buffer;
  unsettled?: SentWrite;
  /** Whether the reply to `unsettled` was lost. */
  isReplyLost?: boolean;
}

export class NomadJournal implements Journal {
  readonly #nomad: NomadContext;
  readonly #gate: WriteGate;
  readonly #records: boolean;
  readonly #lockFor: (address: Address) => Promise<void>;
  readonly #entries = new Map<string, Entry>();
  readonly #inFlight = new Set<Promise<unknown>>();

  /** `lockFor` takes the deploy's lock in a job's namespace. It may wait long, so it belongs before the job's turn. */
  constructor(nomad: NomadContext, { gate, records }: Tracking, lockFor: (address: Address) => Promise<void>) {
    this.#nomad = nomad;
    this.#gate = gate;
    this.#records = records;
    this.#lockFor = lockFor;
  }

  /** Whatever a write may have to wait long for. It would otherwise hold the job's turn, and use up its own deadline. */
  async beforeTurn({ role }: Call, address: Address): Promise<void> {
    // Nomad refuses a body that names no job. A deployment's route may not show which namespace it is about.
    if (address.job.id === '' || role === 'deployment') return;
    await this.#lockFor(address).catch(refuseUnsent);
  }

  /** Sends a job's write, during its turn. Throws NotSent if the gate refuses it, or it cannot be recorded. */
  send(write: JobWrite, transmit: Transmit): Promise<Sent<HttpReply>> {
    const verb = this.#records ? verbOf(write) : undefined;
    const sending = verb ? this.#record(write, verb, transmit) : this.#gate().then(transmit);
    this.#hold(sending.catch((error: unknown) => (error instanceof LostReply ? error.pending : undefined)));
    return sending;
  }

  /** Records, during its turn, a register that is acknowledged unsent. The job that it asked for is waited for too. */
  async acknowledged(address: Address, stored: Job, context: Context, signal: AbortSignal): Promise<void> {
    if (!this.#records) return;
    const entry = await this.#entryFor(address, context);
    await readBefore(entry, new JobReads(this.#nomad, this.#nomad.pools.writes, address, context), signal);
    entry.address = address;
    entry.steps = withStep(entry.steps, { from: stored, to: stored, isCertain: true });
  }

  /** The route for a write that stores no job, such as a dispatch or a variable. It too needs the lock. */
  gatedRoute(call: Call, { method, headers }: HttpRequest): Route | undefined {
    const { role, template } = call;
    if (role !== 'plain' || method === 'GET' || method === 'HEAD') return undefined;
    const handle = async (exchange: StreamExchange) => {
      if (template?.includes('/dispatch'))
        await this.beforeTurn(call, { job: jobInPath(call), headers: sideReadHeaders(headers) });
      const sending = this.#gate().then(() => exchange.send(), refuseUnsent);
      this.#hold(sending);
      return sending;
    };
    return { mode: 'stream', template, idleMs: OTHER_WRITE_IDLE_MS, handle };
  }

  known(): [] {
    return [];
  }

  refusals(): [] {
    return [];
  }

  async changes(signal: AbortSignal): Promise<Change[]> {
    await unlessAborted(signal, Promise.all(this.#inFlight));
    const entries = [...this.#entries.values()];
    await Promise.all(entries.map((entry) => this.#settleAtLast(entry, signal)));
    const events = new JobEvents(
      this.#nomad.pools.endless,
      entries.map(({ address }) => address),
    );
    return entries.flatMap((entry) => this.#changeOf(entry, events) ?? []);
  }

  #hold(work: Promise<unknown>): void {
    const ended: Promise<unknown> = work.catch(() => undefined).finally(() => this.#inFlight.delete(ended));
    this.#inFlight.add(ended);
  }

  async #record(write: JobWrite, verb: SentWrite['verb'], transmit: Transmit): Promise<Sent<HttpReply>> {
    const { address, body, context, signal } = write;
    const reads = new JobReads(this.#nomad, this.#nomad.pools.writes, address, context);
    const entry = await this.#entryFor(address, context);
    const unsettled = { verb, body, from: await readBefore(entry, reads, signal) };
    await this.#gate();
    let sent: Sent<HttpReply>;
    try {
      sent = await transmit();
    } catch (error) {
      if (error instanceof LostReply) Object.assign(entry, { address, unsettled, isReplyLost: true });
      throw error;
    }
    const { status, body: reply } = sent.reply;
    if (sent.status === 'stale' || (status >= 300 && status < 500)) return sent;
    entry.address = address;
    entry.unsettled = {
      ...unsettled,
      acknowledged: status === 200 ? digits(pick(reply, 'jobmodifyindex').jobmodifyindex) : undefined,
    };
    if (sent.lost) entry.isReplyLost = true;
    // The command gets its reply even if this read fails. The next write, or the end of the command, reads again.
    else await settle(entry, reads, signal).catch(() => undefined);
    return sent;
  }

  async #entryFor(address: Address, context: Context): Promise<Entry> {
    const { regions, pools } = this.#nomad;
    const key = objectKey(await regions.object(new SideReads(pools.writes, this.#nomad, address, context), 'job'));
    const entry = this.#entries.get(key) ?? { address, steps: [] };
    this.#entries.set(key, entry);
    return entry;
  }

  async #settleAtLast(entry: Entry, signal: AbortSignal): Promise<void> {
    const reads = new JobReads(this.#nomad, this.#nomad.pools.ordinary, entry.address);
    if (entry.isReplyLost) {
      // A write whose reply was lost can still be on its way into the store for a moment after Nomad answers again.
      await reads.job(signal);
      await sleep(HOLD_AFTER_LOST_REPLY_MS, undefined, { signal });
    }
    await settle(entry, reads, signal);
  }

  #changeOf({ address, steps, submission }: Entry, events: JobEvents): Change | undefined {
    const [first, last] = [steps[0], steps.at(-1)];
    if (!first || !last || (!first.from && !last.to)) return undefined;
    const { job } = address;
    const subject = { kind: 'job', name: job.namespace === 'default' ? job.id : jobName(job) };
    const reads = new JobReads(this.#nomad, this.#nomad.pools.ordinary, address);
    const { to: stored, isCertain } = last;
    return {
      ...subject,
      action: !stored ? 'removed' : first.from ? 'changed' : 'created',
      watch:
        stored && isCertain
          ? watchJob(stored, reads, events)
          : alwaysFailed('it is not known whether Nomad stored what the command sent'),
      undo: (options) => undoJob(this.#nomad, { address, steps, submission, events }, options),
    };
  }
}

/** The job as it is before a write, once the entry holds what the command's last write did. */
async function readBefore(entry: Entry, reads: JobReads, signal: AbortSignal): Promise<Job | undefined> {
  try {
    await settle(entry, reads, signal);
    const job = await reads.job(signal);
    if (job && entry.steps.length === 0) entry.submission = await reads.submission(job, signal);
    return job;
  } catch (error) {
    throw new NotSent('cannot-record', `the deploy cannot record the job as it is now: ${(error as Error).message}`);
  }
}

async function settle(entry: Entry, reads: JobReads, signal: AbortSignal): Promise<void> {
  const { unsettled } = entry;
  if (!unsettled) return;
  const step = await stepOf(unsettled, reads, signal);
  // After a failure `changes` is called again, perhaps while this read from its first call was still under way.
  if (entry.unsettled !== unsettled) return;
  if (step) entry.steps = withStep(entry.steps, step);
  entry.unsettled = undefined;
  entry.isReplyLost = false;
}

/** Undefined for a write that stores no version of its own, such as a promotion, a tag or a scale without a count. */
function verbOf({ call: { role, target }, address, body }: JobWrite): SentWrite['verb'] | undefined {
  // Nomad refuses a body that names no job, and words that better than we could.
  if (address.job.id === '') return undefined;
  if (role === 'stop') return isTrue(queryValue(target, 'purge')) ? 'purge' : 'stop';
  if (role === 'scale') return digits(pick(body, 'count').count) === undefined ? undefined : 'scale';
  return role === 'register' || role === 'revert' ? role : undefined;
}

function refuseUnsent({ message }: Error): never {
  throw new HttpError(503, message);
}

async function unlessAborted(signal: AbortSignal, work: Promise<unknown>): Promise<void> {
  const aborted = signal.aborted ? sleep(0) : once(signal, 'abort');
  const ended = await Promise.race([work.then(() => true), aborted.then(() => false)]);
  if (!ended) throw new Error('Nomad has not answered a write');
}
