// The index that a register or scale enforces, as the guard needs it: how to find its base, and how to merge.
import type { Policy, Snapshot } from '../../guard/decide.ts';
import type { Precondition } from '../../guard/write.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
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
  const pinsIndex = policy === 'strict' && authorship !== undefined;
  let base: Job | undefined;
  let current: Job | undefined;

  // Called only after the caller's own token has read the job, which is the right that reading its history takes.
  async function findBase(live: Job, deadline: AbortSignal): Promise<Job | undefined> {
    if (live.index === index) return live;
    if (authorship) return authorship.baseFor(index, live, reader, deadline);
    const known = base ?? (held ?? memory.hold(reader.job, index))?.();
    return known?.region === live.region ? known : (await reader.history(deadline)).find((job) => job.index === index);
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
