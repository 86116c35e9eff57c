// The index that a register or scale enforces, as the guard needs it: how to find its base, and how to merge.
import type { Policy, Snapshot } from '../../guard/decide.ts';
import type { Precondition } from '../../guard/write.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { withCountsOf } from './authored/counts.ts';
import type { Job } from './job.ts';
import { acknowledgeDuplicate } from './merge/duplicate.ts';
import { registerEdit, scaleEdit } from './merge/edits.ts';
import { JOB } from './merge/shapes.ts';
import type { Nomad } from './nomad.ts';
import type { Reader } from './reader.ts';
import { withIndex } from './replies.ts';
import type { Call } from './routes.ts';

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
): Precondition<HttpReply> {
  const held = memory.hold(reader.job, index);
  const arrived = memory.now();
  const pinsIndex = policy === 'strict' && authorship !== undefined;
  let base: Job | undefined;
  let current: Job | undefined;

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

  const specs = () => base && current && { base: base.spec, current: current.spec };
  return {
    version: index,
    shape: JOB,
    async read(deadline) {
      current = await reader.current(deadline);
      base = await findBase(current, deadline);
      if (!base) front.ledger.countMiss();
      // A job that was purged and registered again is another job, however alike the two are.
      const reborn = base !== undefined && base.createIndex !== current.createIndex;
      const snapshot = ({ index: version, spec, createIndex }: Job): Snapshot => ({
        version,
        spec,
        pinned: reborn ? { CreateIndex: createIndex } : pinsIndex ? { JobModifyIndex: version } : undefined,
      });
      return { base: base && snapshot(base), current: snapshot(current) };
    },
    edit: (call.role === 'scale' ? scaleEdit : registerEdit)(exchange, specs),
    async acknowledge(merged, _current, deadline) {
      if (call.role === 'scale' || !current) return undefined;
      const reply = await acknowledgeDuplicate(merged, current, reader, deadline);
      return reply && withIndex(reply, await authorship?.indexFor(current.index, reader, deadline));
    },
  };
}

/** Memory does not tell regions apart, so what it holds may be a namesake's. */
function inRegionOf(live: Job, job: Job | undefined): Job | undefined {
  return job?.region === live.region ? job : undefined;
}
