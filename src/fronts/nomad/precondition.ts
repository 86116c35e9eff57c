// The index that a register or scale enforces, as the guard needs it: how to find its base, and how to merge.
import type { Policy } from '../../guard/decide.ts';
import type { Precondition } from '../../guard/contract.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { withCountsOf } from './authored/counts.ts';
import { rewritten } from './body.ts';
import type { Job, JobSnapshot } from './job.ts';
import { acknowledgeDuplicate } from './merge/duplicate.ts';
import { registerEdit, scaleEdit } from './merge/edits.ts';
import { JOB } from './merge/shapes.ts';
import type { Nomad } from './context.ts';
import type { Reader } from './side-reads.ts';
import { withIndex } from './replies.ts';
import type { Call } from './routes.ts';

/** A request's body, made conditional on a newer index. */
export interface Rewritten {
  readonly index: string;
  readonly body: Buffer;
  readonly isMerged: boolean;
}

interface Checked {
  readonly call: Call;
  readonly exchange: Exchange;
  readonly index: string;
  readonly policy: Policy;
  readonly reader: Reader;
}

export function precondition(
  { front, memory, authorship }: Nomad,
  { call, exchange, index, policy, reader }: Checked,
): Precondition<HttpReply, Rewritten, JobSnapshot> {
  const held = memory.hold(reader.job, index);
  const arrived = memory.now();
  const pinsIndex = policy === 'strict' && authorship !== undefined;
  const snapshot = (job: Job): JobSnapshot => ({
    version: job.index,
    spec: job.spec,
    pinned: pinsIndex ? { JobModifyIndex: job.index } : undefined,
    job,
  });

  // Called only after the caller's own token has read the job, which is the right that reading its history takes.
  async function findBase(live: Job, deadline: AbortSignal): Promise<Job | undefined> {
    if (live.index === index) return live;
    const latest = () => inRegionOf(live, memory.hold(reader.job, index)?.());
    const remembered = () => latest() ?? inRegionOf(live, held?.());
    if (authorship) {
      const seen = await authorship.baseFor(index, live, remembered, reader, deadline);
      // A register keeps the autoscaled counts, so they are no conflict for it. A scale would overwrite one.
      return seen && call.role !== 'scale' ? { ...seen, spec: withCountsOf(live, seen.spec) } : seen;
    }
    // A cluster that was restored from a snapshot uses its indexes again, so history comes before the ledger. One
    // reading of the history serves all the writes that were waiting by then.
    const checked = memory.isCheckedSince(reader.job, live, arrived) ? latest() : undefined;
    if (checked) return checked;
    const began = memory.now();
    const history = await reader.history(deadline);
    memory.markChecked(reader.job, live, began);
    return history.find((job) => job.index === index) ?? remembered();
  }

  return {
    version: index,
    shape: JOB,
    current: async (deadline) => snapshot(await reader.current(deadline)),
    async base(current, deadline) {
      const base = await findBase(current.job, deadline);
      if (!base) front.ledger.countMiss();
      if (!base || base.createIndex === current.job.createIndex) return base && snapshot(base);
      // A job that was purged and registered again is another job, however alike the two are.
      return { ...snapshot(base), pinned: { ...current.pinned, CreateIndex: base.createIndex } };
    },
    edit: (call.role === 'scale' ? scaleEdit : registerEdit)(exchange),
    async acknowledge(merged, current, deadline) {
      if (call.role === 'scale') return undefined;
      const reply = await acknowledgeDuplicate(merged, current.job, reader, deadline);
      return reply && withIndex(reply, await authorship?.indexFor(current.version, reader, deadline));
    },
    rewrite: ({ version }, merged) => ({
      index: version,
      body: rewritten(exchange.request.body, version, merged),
      isMerged: merged !== undefined,
    }),
  };
}

/** Memory does not tell regions apart, so what it holds may be a namesake's. */
function inRegionOf(live: Job, job: Job | undefined): Job | undefined {
  return job?.region === live.region ? job : undefined;
}
