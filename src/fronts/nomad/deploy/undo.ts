// Puts a job back as it was before the command, keeping what others have changed since.
import { same } from '../../../guard/compare.ts';
import type { Sent } from '../../../guard/contract.ts';
import { type Merge, merge } from '../../../guard/merge.ts';
import { shortlist } from '../../../guard/paths.ts';
import { mapField } from '../../../json/edit.ts';
import { type JsonObject, stringifyJson } from '../../../json/value.ts';
import type { HttpReply, HttpRequest } from '../../../relay/http/message.ts';
import type { Undone, UndoOptions } from '../../../release/contract.ts';
import type { NomadContext } from '../context.ts';
import type { Address } from '../identify-job.ts';
import { type Job, named } from '../job.ts';
import { JOB } from '../merge/shapes.ts';
import { HOLD_AFTER_LOST_REPLY_MS } from '../sends.ts';
import { withCaller } from '../records/describe.ts';
import { SideReads } from '../side-reads.ts';
import { withSource } from '../source.ts';
import { inNamespace, JobReads, refusal, targetOf } from './api.ts';
import type { JobEvents } from './events.ts';
import { type Step, sameButForCounts, stepOf } from './steps.ts';
import { watchJob } from './watch.ts';

const IN_DOUBT = 'a reply was lost, and the job may have been changed by another instead';

export interface Written {
  readonly address: Address;
  readonly steps: readonly Step[];
  /** The source of the job from before the first step. */
  readonly submission: Buffer | undefined;
  readonly events: JobEvents;
}

export async function undoJob(nomad: NomadContext, written: Written, options: UndoOptions): Promise<Undone> {
  const { address, steps, events } = written;
  const [before, stored] = [steps[0]?.from, steps.at(-1)?.to];
  if (!stored || before?.index === stored.index) return { outcome: 'unchanged' };
  const reads = new JobReads(nomad, nomad.pools.ordinary, address, options.context);
  const current = await reads.job(options.signal);
  if (!current && !before) return { outcome: 'removed' };
  if (current?.createIndex !== stored.createIndex) return left('another has purged it');
  // Nomad's rollback keeps the SubmitTime of the version that it restores.
  const isRolledBack = current.submitTime < stored.submitTime;
  const watch = (job: Job) => watchJob(job, new JobReads(nomad, nomad.pools.ordinary, address), events);
  if (before && isRolledBack && current.submitTime <= before.submitTime) {
    return { outcome: 'rolled back', watch: watch(current) };
  }
  const isCertain = steps.every((step) => step.isCertain);

  if (!before) {
    if (!isCertain) return left(IN_DOUBT);
    if (!isRolledBack && !sameButForCounts(stored.spec, current.spec)) {
      return left('the command created it, but another has changed it since');
    }
    const target = targetOf(`/v1/job/${encodeURIComponent(current.id)}`, address.job, { purge: 'true' });
    await write(nomad, address, current, { method: 'DELETE', target, headers: address.headers }, options);
    return { outcome: 'removed' };
  }

  // A rollback that gets here went to a version that the command itself wrote, so it is undone with the rest.
  const reversal = reverse(steps, isRolledBack ? stored.spec : current.spec);
  if (reversal.outcome === 'conflict') {
    return left(isCertain ? `another has changed ${shortlist(reversal.paths).join(', ')} since` : IN_DOUBT);
  }
  const spec = reversal.spec as JsonObject;
  if (same(spec, current.spec, JOB)) return { outcome: 'restored', watch: watch(current) };
  if (!isCertain) return left(IN_DOUBT);
  if (runsWhenRegistered(spec)) {
    return left(`putting a batch job back would run it again; to do so, revert it to version ${before.version}`);
  }
  const body = registration(spec, current, sameButForCounts(spec, before.spec) ? written.submission : undefined);
  const request = { method: 'PUT', target: targetOf('/v1/jobs', address.job), headers: address.headers, body };
  const { version: acknowledged } = await write(nomad, address, current, request, options);
  const step = await stepOf({ verb: 'register', body, from: current, acknowledged }, reads, options.signal);
  if (!step?.to || !step.isCertain) throw new Error('the job changed while it was put back');
  return { outcome: 'restored', watch: watch(step.to) };
}

function left(reason: string): Undone {
  return { outcome: 'left', reason };
}

/** Takes the command's writes out of a spec, the last one first. */
function reverse(steps: readonly Step[], current: JsonObject): Merge {
  let spec = current;
  for (const { from, to } of steps.toReversed()) {
    if (!from || !to) continue;
    const merged = merge(to.spec, spec, withLaterCounts(from.spec, to.spec, spec), JOB);
    if (merged.outcome === 'conflict') return merged;
    spec = merged.spec as JsonObject;
  }
  return { outcome: 'merged', spec };
}

/** A count that another has set since the command stays, even if the command had changed that count too. */
function withLaterCounts(from: JsonObject, to: JsonObject, current: JsonObject): JsonObject {
  return mapField(from, 'TaskGroups', (group) => {
    const [sent, now] = [to, current].map((spec) => named(spec, 'TaskGroups').get(group.Name)?.Count);
    return sent !== undefined && now !== undefined && sent !== now ? { ...group, Count: now } : group;
  });
}

function runsWhenRegistered({ Type, Stop, Periodic, ParameterizedJob }: JsonObject): boolean {
  return (Type === 'batch' || Type === 'sysbatch') && !Stop && !Periodic && !ParameterizedJob;
}

/** Without a source of its own, Nomad would show the source of some other version beside this one. */
function registration(spec: JsonObject, current: Job, submission: Buffer | undefined): Buffer {
  const source = submission ? `,"Submission":${submission.toString()}` : '';
  const body = Buffer.from(
    `{"EnforceIndex":true,"JobModifyIndex":${current.index},"Job":${stringifyJson(spec)}${source}}`,
  );
  return submission ? body : withSource(body, { isMerged: true });
}

/** Sends one request in the job's turn, if the job is still `current`. Rejects unless it was applied. */
async function write(
  nomad: NomadContext,
  address: Address,
  current: Job,
  request: HttpRequest,
  { gate, context, signal }: UndoOptions,
): Promise<Sent<HttpReply>> {
  const { frontContext, pools, regions, sends, multiSidecar } = nomad;
  const { job } = address;
  const isPurge = request.method === 'DELETE';
  const object = await regions.object(new SideReads(pools.writes, nomad, address, context), 'job');
  const observer = frontContext.writes.begin(
    { front: 'nomad', object, policy: 'strict', version: current.index, verb: 'undo' },
    context,
  );
  observer.describeWith(() => withCaller(nomad, address, {}));
  const sent = await frontContext.guard.write<HttpReply>({
    object,
    policy: 'strict',
    hangUp: signal,
    observer,
    holdAfterLostReplyMs: HOLD_AFTER_LOST_REPLY_MS,
    lock: multiSidecar && ((deadline) => multiSidecar.locks.acquire(address, observer.context, signal, deadline)),
    async send(deadline) {
      // A purge takes no precondition, so the job is read again at the last moment.
      const latest = isPurge
        ? await new JobReads(nomad, pools.writes, address, observer.context).job(deadline)
        : current;
      if (latest?.index !== current.index) throw new Error('the job changed while it was put back');
      await gate();
      const template = isPurge ? '/v1/job/{id}' : '/v1/jobs';
      return sends.send(job, request, { context: observer.context, template }, deadline);
    },
  });
  if (sent.status !== 'applied') throw refusal(sent.reply, inNamespace('submit-job', job.namespace));
  return sent;
}
