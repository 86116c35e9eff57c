// Nomad's part in a deploy.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@opentelemetry/api';
import { LostReply, objectKey, type Outgoing, type Sent } from '../../guard/contract.ts';
import { equal, type Json, type JsonObject, word } from '../../json/value.ts';
import { Limiter } from '../../limiter.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { HttpReply, HttpRequest, RawHeaders } from '../../relay/http/message.ts';
import {
  type Adapter,
  type Answer,
  type Cluster,
  type Earlier,
  joinPlans,
  type Move,
  onlyReads,
  type Plan,
  type Tracker,
  type Undone,
  type UndoOptions,
  unrecoverable,
} from '../../release/contract.ts';
import type { LockStore } from '../../release/lock-contract.ts';
import type { Action, Change, Held, Intended, IntentEvent } from '../../release/record.ts';
import {
  type ApiCall,
  askTwice,
  type Caller,
  callerFor,
  type CliCaller,
  HOLD_AFTER_LOST_REPLY_MS,
  type JobRequest,
  parsePlace,
} from './api.ts';
import { compareSpecs } from './compare.ts';
import { withoutPasswords } from './credentials.ts';
import { type Effect, effectOf, type Intent, isUnchanged, type Verb, withEffect } from './effects.ts';
import { JobEvents } from './events.ts';
import { JobReads, READ_MS, readOrRefuse } from './job-reads.ts';
import { blocks, type Job, MAX_JOB_DEPTH, readJob } from './job.ts';
import type { Watched } from './judge.ts';
import { DeployLocks } from './locks.ts';
import { isOneShotRunning } from './one-shots.ts';
import type { Pools } from './pools.ts';
import { jobName, jobSubject, Regions } from './regions.ts';
import { planMove } from './rollback.ts';
import { SharedReads } from './shared-reads.ts';
import { isOneShot, reactionMs } from './spec.ts';
import { essenceOf, redact, restore } from './stored.ts';
import { type SendUndo, UndoWrites } from './undo-writes.ts';
import { undoJob } from './undo.ts';
import { VariableAdapter } from './variables.ts';
import { JobWatch, type Watching } from './watch.ts';

/** Nomad allows a host a hundred connections, and ten deploys must fit. */
const AT_ONCE = 4;

export interface JobWrite {
  readonly verb: Verb;
  readonly address: JobRequest;
  /** As it is sent. */
  readonly body: Buffer;
  readonly context: Context;
  readonly byProvisioner?: boolean;
  readonly launchedAt?: string;
}

export interface NomadDeps {
  readonly pools: Pools;
  readonly regions: Regions;
  readonly caller: CliCaller;
  readonly maxDepth: number;
  /** What only a proxy can do. A command that only reads has none. */
  readonly front?: {
    readonly sendUndo: SendUndo;
    readonly admitUndo: (send: () => Promise<HttpReply>) => Promise<HttpReply>;
    readonly submit: (request: HttpRequest) => Promise<HttpReply>;
  };
}

export class NomadCluster implements Cluster<JobWrite, Intent, Effect<string>> {
  readonly name = 'nomad';
  readonly mayRecordLogs = false;
  readonly redact = redact;
  readonly others: readonly Adapter[];
  readonly locks: LockStore;
  /** By place: the headers of the command's latest write there. */
  readonly #headers = new Map<string, RawHeaders>();
  readonly watching: Watching;
  /** For the calls of the wait and of the undo. Work that has a place here must not wait for a watch. */
  readonly #room = new Limiter(AT_ONCE);
  /** A rollback's write may wait for a watch. */
  readonly #submits = new Limiter(AT_ONCE);
  readonly #deps: NomadDeps;
  /** Of the latest write to each job, whose token the wait and the undo use. */
  readonly #addresses = new Map<string, JobRequest>();
  /** Those that the release has written, by the same keys. */
  readonly #oneShots = new Map<string, Job>();
  readonly #decoded = new WeakMap<Effect<string>, Effect>();

  constructor(deps: NomadDeps) {
    const { pools, caller } = deps;
    this.#deps = deps;
    this.locks = new DeployLocks(pools.variables, caller, caller.isChosen);
    this.others = [
      new VariableAdapter({
        client: pools.ordinary,
        admitUndo: deps.front?.admitUndo ?? onlyReads,
        undos: this.#room,
        runningReader: (path, signal) => this.#runningReader(path, signal),
      }),
    ];
    const events = new JobEvents(pools.endless, () => [...this.#addresses.values()]);
    this.watching = { events, reads: new SharedReads(this.#room) };
  }

  static forReading(client: HttpClient, caller: CliCaller): NomadCluster {
    const pools = { writes: client, variables: client, ordinary: client, endless: client };
    return new NomadCluster({ pools, regions: new Regions(client, READ_MS), caller, maxDepth: MAX_JOB_DEPTH });
  }

  /** The locks of a job's namespace. The agent's own region gets one spelling, or a deploy would wait for itself. */
  async locksFor({ job, headers }: JobRequest): Promise<DeployLocks> {
    const { pools, regions, caller } = this.#deps;
    const clusterOf = async (region: string): Promise<string> =>
      (await regions.object({ job: { ...job, region }, headers }, 'job')).cluster;
    const cluster = job.region === caller.region ? undefined : await clusterOf(job.region);
    const isCallers = !cluster || cluster === (await clusterOf(caller.region));
    const region = isCallers ? caller.region : cluster === 'nomad' ? '' : job.region;
    const locks = new DeployLocks(pools.variables, { region, namespace: job.namespace, headers });
    this.#headers.set(locks.place, headers);
    return locks;
  }

  locksAt(place: string): LockStore | undefined {
    const caller = this.#callerAt(place);
    return caller && new DeployLocks(this.#deps.pools.variables, caller);
  }

  reads(address: JobRequest, pool: keyof Pools = 'ordinary', context?: Context): JobReads {
    return new JobReads(this.#deps.pools[pool], address, this.#deps.maxDepth, context);
  }

  async intend(write: JobWrite, earlier: Earlier<Effect<string>>, outgoing: Outgoing): Promise<Intended<Intent>> {
    const { address, context, launchedAt, byProvisioner } = write;
    const { signal, isSkipped } = outgoing;
    const { job } = address;
    const key = objectKey(await this.#deps.regions.object(address, 'job', context));
    const reads = this.reads(address, 'writes', context);
    const read = async (): Promise<Pick<Intent, 'from' | 'submission'>> => {
      const isFirst = (await earlier.settled(key)).length === 0;
      const from = await reads.job(signal);
      const submission = from && isFirst ? await reads.submission(from.version, signal) : undefined;
      return { from: from?.json.toString(), submission: submission?.toString() };
    };
    const before = launchedAt ? {} : await readOrRefuse(signal, read);
    this.#addresses.set(JSON.stringify(job), address);
    const { place } = await this.locksFor(address);
    const verb = isSkipped && !launchedAt ? 'keep' : write.verb;
    const intent = { verb, job, body: essenceOf(write.verb, write.body), launchedAt, ...before } as const;
    return {
      ...jobSubject(job),
      key,
      place,
      exists: Boolean(before.from),
      removes: verb === 'purge',
      stops: verb === 'stop' || undefined,
      byProvisioner,
      intent,
    };
  }

  answerIn(outcome: Sent<HttpReply> | Error): Answer | undefined {
    const lost = { is: 'lost', atMs: performance.now() } as const;
    if (outcome instanceof Error)
      return outcome instanceof LostReply ? { ...lost, pending: outcome.pending } : undefined;
    const { status, reply, version } = outcome;
    if (status === 'stale' || (reply.status >= 300 && reply.status < 500)) return undefined;
    // Any other server error may have come after the commit.
    return outcome.lost ? lost : { is: 'applied', receipt: version };
  }

  async settle(intent: Intent, answer: Answer, signal?: AbortSignal): Promise<Effect<string> | undefined> {
    const { verb, from, body, launchedAt } = intent;
    if (verb === 'keep') return { from, to: from, isCertain: true };
    const reads = this.reads(this.#addressOf(intent));
    // A launch is recorded only once Nomad has acknowledged it.
    if (answer.is === 'lost' && !launchedAt) {
      // A write whose reply was lost can still be on its way into the store for a moment after Nomad answers again.
      await answer.pending?.catch(() => undefined);
      await reads.job(signal);
      await sleep(HOLD_AFTER_LOST_REPLY_MS, undefined, { signal });
    }
    const acknowledged = launchedAt ?? (answer.is === 'applied' ? answer.receipt : undefined);
    const effect = await effectOf(
      { verb, body: Buffer.from(body), from: this.#job(from), acknowledged },
      reads,
      signal,
    );
    return effect && { ...effect, from: effect.from?.json.toString(), to: effect.to?.json.toString() };
  }

  actionOf(stored: readonly Effect<string>[]): Action | undefined {
    const effects = this.#joined(stored);
    const [before, last] = [effects[0]?.from, effects.at(-1)];
    if (!last || (!last.to && last.isCertain)) return before && 'removed';
    return last.to && last.isCertain && isUnchanged(before, last.to) ? 'unchanged' : before ? 'changed' : 'created';
  }

  track({ action, intents, effects: all }: Change<Intent, Effect<string>>, sinceMs: number): Tracker {
    const effects = this.#joined(all);
    const { to: stored, isCertain } = effects.at(-1) as Effect;
    const address = this.#addressOf(intents.at(-1) as Intent);
    if (stored && isOneShot(stored)) this.#oneShots.set(JSON.stringify(address.job), stored);
    const watch = (watched: Watched): JobWatch => new JobWatch(watched, this.reads(address), this.watching);
    const own = stored && isCertain ? watch({ stored, isUnchanged: action === 'unchanged', sinceMs }) : undefined;
    const doubt = stored ? 'it is not known whether Nomad stored what the command sent' : 'another has purged the job';
    const undo = (options: UndoOptions): Promise<Undone> => {
      const reads = this.reads(address, 'ordinary', options.context);
      const writes = new UndoWrites(this.#deps.front?.sendUndo ?? onlyReads, address, options);
      return undoJob({ effects, submission: intents[0]?.submission, reads, writes, watch }, options.signal);
    };
    return {
      get isBystander() {
        return own?.isBystander;
      },
      // To end the CLI's wait for a bystander would fail the script, and with it a release that is not to blame.
      get awaitedAs() {
        return own?.isBystander ? undefined : jobName(address.job);
      },
      isStopped: stored?.spec.Stop === true,
      isOneShot: stored && isOneShot(stored),
      watch: own ?? unrecoverable(doubt).watch,
      lastLines: own && ((count, signal) => own.lastLines(count, signal)),
      undo: (options) => this.#room.run(() => undo(options), options.signal),
    };
  }

  specsOf({ effects: all }: Change<Intent, Effect<string>>): { before?: JsonObject; after?: JsonObject } {
    const effects = this.#joined(all);
    const [before, after] = [effects[0]?.from, effects.at(-1)?.to];
    // A dispatched job is one run, and no part of a revision.
    return before?.isChild || after?.isChild ? {} : { before: before?.spec, after: after?.spec };
  }

  async restore(
    { intent: stored, place }: IntentEvent,
    effect: Effect<string> | undefined,
    signal: AbortSignal,
  ): Promise<[Intent, Effect<string> | undefined]> {
    const caller = this.#callerAt(place) as Caller;
    const intent = stored as Intent;
    const address = { job: { ...intent.job, region: caller.region }, headers: caller.headers };
    const reads = this.reads(address);
    const history = async (): Promise<Job[]> => ((await reads.job(signal)) ? reads.history(signal) : []);
    const restored = await restore({ ...intent, job: address.job }, effect, caller.namespace, history);
    this.#addresses.set(JSON.stringify(address.job), address);
    return restored;
  }

  compare(before: JsonObject, after: JsonObject): ReturnType<Cluster['compare']> {
    const counts = (spec: JsonObject): Json =>
      blocks(spec, 'TaskGroups').map(({ Name = null, Count = null }) => [Name, Count]);
    return {
      ...compareSpecs(withoutPasswords(before), withoutPasswords(after)),
      setsCount: !equal(counts(before), counts(after)),
    };
  }

  async read(place: string, objects: readonly Held[], signal: AbortSignal): Promise<Map<string, JsonObject>> {
    const read = async ({ key, spec }: Held): Promise<[string, JsonObject][]> => {
      const job = await this.#room.run(() => this.#readsIn(place, spec).job(signal), signal);
      // Nomad itself purges a job some hours after it was stopped, which is no drift.
      return job || spec.Stop === true ? [[key, job?.spec ?? spec]] : [];
    };
    return new Map((await Promise.all(objects.map(read))).flat());
  }

  async planRollback(place: string, moves: readonly Move[], signal: AbortSignal): Promise<Plan> {
    const submit = (request: HttpRequest): Promise<HttpReply> =>
      this.#submits.run(() => (this.#deps.front?.submit ?? onlyReads)(request));
    const plan = (move: Move): Promise<Plan> => {
      const reads = this.#readsIn(place, move.target ?? move.live);
      const ask = (call: ApiCall): Promise<HttpReply> =>
        askTwice(this.#deps.pools.ordinary, callerFor(reads.address), call, { signal });
      return this.#room.run(() => planMove(move, { reads, submit, ask }, signal), signal);
    };
    return joinPlans(await Promise.all(moves.map(plan)));
  }

  async #runningReader(path: string, signal: AbortSignal): Promise<string | undefined> {
    for (const [key, job] of this.#oneShots) {
      const address = this.#addresses.get(key);
      if (!address || reactionMs(job, path) === 0) continue;
      if (await this.#room.run(() => isOneShotRunning(this.reads(address), signal), signal))
        return jobSubject(address.job).name;
    }
    return undefined;
  }

  #callerAt(place: string): Caller | undefined {
    const found = parsePlace(place);
    return found && { ...found, headers: this.#headers.get(place) ?? this.#deps.caller.headers };
  }

  /** Whatever a recorded spec says, its job is looked for in the place of its record. */
  #readsIn(place: string, spec: JsonObject | undefined): JobReads {
    const { headers, ...where } = this.#callerAt(place) as Caller;
    return this.reads({ job: { ...where, id: word(spec, 'ID') }, headers });
  }

  #addressOf({ job }: Intent): JobRequest {
    return this.#addresses.get(JSON.stringify(job)) ?? { job, headers: this.#deps.caller.headers };
  }

  #joined(stored: readonly Effect<string>[]): Effect[] {
    const decode = (effect: Effect<string>): Effect => {
      const decoded = this.#decoded.get(effect) ?? {
        ...effect,
        from: this.#job(effect.from),
        to: this.#job(effect.to),
      };
      this.#decoded.set(effect, decoded);
      return decoded;
    };
    return stored.map(decode).reduce(withEffect, []);
  }

  #job(json: string | undefined): Job | undefined {
    return json === undefined ? undefined : readJob(Buffer.from(json), this.#deps.maxDepth);
  }
}
