// No false conflict. Whether the base was known, and whether there was a rival, is worked out from what clients did.
import { isDeepStrictEqual } from 'node:util';
import { type Chains, differences, keptBy } from '../model/chains.ts';
import type { History, Read, Write } from '../../lab/guarded-cluster/history.ts';
import type { Violation } from './violation.ts';

/** Whether an edit that this write's policy must respect can have come between its read and its reply. */
export function hadRival(model: Chains, write: Write, lost: Write[]) {
  const kept = keptBy(write, model.terms);
  const fields = write.policy === 'merge' ? [write.field] : model.fields.filter((field) => !kept.includes(field));
  // The undoing of an edit that its client had read is a change to the spec too.
  if (lost.some(({ id, field }) => fields.includes(field) && write.base.spec[field] === id)) return true;
  const wasAlreadyGone = (rival: Write) =>
    lost.includes(rival) && rival.verdict === 'applied' && rival.end < write.base.start;
  const rivalsOn = (field: string, after = write.base) =>
    model
      .successors(after, field)
      .filter((rival) => rival !== write && rival.start <= write.end && !wasAlreadyGone(rival));
  // `authored` lets scales pass, but not a count that a register has set.
  const wasRegistered = (field: string, after: Read): boolean =>
    rivalsOn(field, after).some(
      ({ id, registersCount }) => registersCount || wasRegistered(field, { ...after, spec: { [field]: id } }),
    );
  const counts = write.policy === 'merge' ? [] : kept.filter((field) => !write.kept?.includes(field));
  return fields.some((field) => rivalsOn(field).length > 0) || counts.some((field) => wasRegistered(field, write.base));
}

/** An authored index names the last edit before a read. This is the lowest ordinal which that edit can have. */
function oldestAuthored({ timeline, terms }: Chains, base: Read): number {
  const beforeEdit = timeline.findLast(
    ({ version, spec }) => version < base.version && differences(spec, base.spec, terms.autoscaled).length > 0,
  );
  return beforeEdit ? beforeEdit.ordinal + 1 : 0;
}

/** The writes that no sidecar may refuse as a conflict without an excuse. */
export function owed({ writes, reads, final, terms }: History, model: Chains, lost: Write[]): Write[] {
  const byStart = reads.toSorted((a, b) => a.start - b.start);

  const baseIsKnown = ({ base, via, end, authored }: Write) => {
    if (terms.remembers === 'ledger') return isDeepStrictEqual(base.via, via);
    if (base.ordinal === undefined) return true;
    const after = byStart.find(({ start }) => start >= end) ?? final;
    return after.ordinal - (authored ? oldestAuthored(model, base) : base.ordinal) < terms.remembers;
  };
  return writes.filter(
    (write) => write.via && write.policy !== 'strict' && !hadRival(model, write, lost) && baseIsKnown(write),
  );
}

export function* falseConflicts(history: History, model: Chains, lost: Write[]): Iterable<Violation> {
  for (const write of owed(history, model, lost)) {
    if (write.verdict !== 'conflict') continue;
    yield { kind: 'false-conflict', detail: `${write.id} had a known base and no rival`, writes: [write] };
  }
}
