// The index that a register or scale enforces, as the guard needs it: how to find its base, and how to merge.
import { isSet, type Rewritten, rewritten, submittedJob } from '../../clusters/nomad/body.ts';
import { type Job, type JobSnapshot, specOf } from '../../clusters/nomad/job.ts';
import { JOB } from '../../clusters/nomad/shapes.ts';
import { objectKey, type Precondition } from '../../guard/contract.ts';
import type { Policy } from '../../guard/decide.ts';
import { isObject, type Json, type JsonObject } from '../../json/value.ts';
import type { HttpReply, RawHeaders } from '../../relay/http/message.ts';
import type { Authorship } from './authored/authorship.ts';
import { batching } from './batch.ts';
import type { NomadContext } from './context.ts';
import { callerOf } from './identify-job.ts';
import { keepInBody, keepInJob, keepInRegister, preservedBy, RESOURCES } from './keep.ts';
import { acknowledgeDuplicate } from './merge/duplicate.ts';
import { registerEdit, scaleEdit } from './merge/edits.ts';
import { isVerbatimEdit } from './merge/verbatim.ts';
import { withIndex } from './replies.ts';
import type { Writing } from './writing.ts';

/**
 * Under `--nomad-index authored`, clients are shown an index that Nomad may call stale although they have seen the
 * newest job. Even a `strict` write must then be sent again with the live index, which the guard's `strict` never does.
 * So the guard runs it as `spec`, and each snapshot pins its JobModifyIndex. Pins must be equal, so the write passes
 * only if its base is the live version itself, which is what `strict` means.
 */
function isStrictByPin(asked: Policy, authorship: Authorship | undefined): boolean {
  return asked === 'strict' && authorship !== undefined;
}

/** The policy under which the guard runs a write. */
export function guardPolicy(asked: Policy, authorship: Authorship | undefined): Policy {
  return isStrictByPin(asked, authorship) ? 'spec' : asked;
}

/** For a register or scale that enforces `index`. */
export function precondition(
  { frontContext, bases, justWritten, coalesce }: NomadContext,
  { call, exchange, address, object, policy, reads, authorship, keep }: Writing,
  index: string,
): Precondition<HttpReply, Rewritten, JobSnapshot> {
  const held = bases.hold(reads.job, index);
  const arrived = bases.now();
  const { body } = exchange.request;
  const isRegister = call.role === 'register';
  const caller = callerOf(address);
  // Notes need the job as Nomad gives it.
  const skipsReads = policy === 'merge' && !authorship;
  const snapshot = (job: Job, replyHeaders: RawHeaders = []): JobSnapshot => ({
    version: job.index,
    spec: job.spec,
    pinned: isStrictByPin(policy, authorship) ? { JobModifyIndex: job.index } : undefined,
    job,
    replyHeaders,
  });

  // The guard asks for a base only after the caller's own token has read the job. Nomad requires the same right for a
  // job's history, so a recorded base shows the caller nothing that it may not read.
  async function findBase({ job: live }: JobSnapshot, deadline: AbortSignal): Promise<Job | undefined> {
    if (live.index === index) return live;
    const latest = () => inRegionOf(live, bases.hold(reads.job, index)?.());
    const remembered = () => latest() ?? inRegionOf(live, held?.());
    // An authored index does not move with a count, so it cannot show which count a scale's caller has seen. Such a
    // caller counts as having seen the very version that it names.
    if (authorship && call.role !== 'scale')
      return authorship.baseFor({ index, sent: submittedJob(body) }, live, remembered, reads, deadline);
    // A cluster that was restored from a snapshot uses its indexes again, so history comes before the ledger. One
    // reading of the history serves all the writes that were waiting by then.
    const checked = bases.isCheckedSince(reads.job, live, arrived) ? latest() : undefined;
    if (checked) return checked;
    const began = bases.now();
    const history = await reads.history(deadline);
    bases.markChecked(reads.job, live, began);
    return history.find((job) => job.index === index) ?? remembered();
  }

  function rewrite(current: JobSnapshot, spec: Json | undefined, isMerged: boolean): Rewritten {
    const { version } = current;
    const checked = rewritten(body, version, spec);
    if (!isRegister) return { index: version, body: checked, isMerged };
    // An older server ignores PreserveResources, and would overwrite the change that was let pass.
    if (isSet(body, 'preserveresources'))
      return { index: version, body: keepInBody(RESOURCES, checked, current.spec).body, isMerged };
    const job = isObject(spec) ? spec : undefined;
    const onStored = job && skipsReads ? (stored: string) => handOver(current, job, stored) : undefined;
    return { index: version, body: checked, isMerged, job, onStored };
  }

  /** Spares the next turn its read, if it is certain what Nomad has stored for `sent`. */
  function handOver(current: JobSnapshot, sent: JsonObject, stored: string): void {
    const { job: before, replyHeaders } = current;
    const spec = specOf(sent);
    if (!isVerbatimEdit(spec, before.spec)) return;
    // A merge looks at nothing else that a register changes.
    const job = { ...before, index: stored, version: before.version + 1, spec };
    justWritten.put(objectKey(object), caller, snapshot(job, replyHeaders));
  }

  return {
    version: index,
    shape: JOB,
    async current(deadline) {
      const handed = skipsReads ? justWritten.take(objectKey(object), caller) : undefined;
      if (handed) return handed;
      const { job, headers } = await reads.currentWithHeaders(deadline);
      return snapshot(job, headers);
    },
    async base(current, deadline) {
      const base = await findBase(current, deadline);
      if (!base) {
        frontContext.ledger.misses++;
        return undefined;
      }
      if (base.createIndex === current.job.createIndex) {
        const { spec } = keepInJob(isRegister ? preservedBy(body) : [], base.spec, current.spec);
        return { ...snapshot(base), spec: spec as JsonObject };
      }
      // A job that was purged and registered again is another job, even with an equal spec. The current snapshot lacks
      // this pin, so the guard finds a conflict at CreateIndex.
      return { ...snapshot(base), pinned: { ...current.pinned, CreateIndex: base.createIndex } };
    },
    ...(call.role === 'scale' ? { edit: scaleEdit(exchange) } : registerEdit(exchange, reads)),
    async acknowledge(merged, current, deadline) {
      if (call.role === 'scale') return undefined;
      const reply = await acknowledgeDuplicate(merged, current, reads, deadline);
      return reply && withIndex(reply, await authorship?.indexFor(current.version, reads, deadline));
    },
    keep: keep.length > 0 ? (spec, current) => keepInRegister(keep, spec, current.spec) : undefined,
    keepInBase: (spec, current) => keepInJob(keep, spec, current.spec).spec,
    sent: isRegister ? () => submittedJob(body) : undefined,
    rewrite: (current, spec, outcome) => rewrite(current, spec, outcome === 'merged'),
    // A scale's request has no room for the others' spec. Under `authored`, each write has counts of its own to keep.
    batch:
      coalesce && isRegister && policy === 'merge' && !authorship
        ? batching(exchange.request, reads, (current, spec) => rewrite(current, spec, true))
        : undefined,
  };
}

/** The ledger's keys leave out the region, so a recorded job may be one of the same name in another region. */
function inRegionOf(live: Job, job: Job | undefined): Job | undefined {
  return job?.region === live.region ? job : undefined;
}
