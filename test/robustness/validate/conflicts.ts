// No false conflict. Whether the base was known, and whether there was a rival, is worked out from what clients did.
import { isDeepStrictEqual } from 'node:util';
import type { Chains } from '../model/chains.ts';
import { type History, overlap, type Write } from '../model/history.ts';
import type { Violation } from './violation.ts';

/** Whether an edit that this write's policy must respect can have come between its read and its reply. */
export function hadRival(model: Chains, write: Write) {
  const fields = write.policy === 'merge' ? [write.field] : model.fields;
  return fields.some((field) =>
    model.successors(write.base, field).some((rival) => rival !== write && rival.start <= write.end),
  );
}

/** The writes that no sidecar may refuse as a conflict. */
export function owed({ writes, reads, final, sends, outages, terms }: History, model: Chains): Write[] {
  const refusals = new Map<string, number>();
  for (const { by, heard } of sends) if (heard === 'conflict') refusals.set(by, (refusals.get(by) ?? 0) + 1);
  const byStart = reads.toSorted((a, b) => a.start - b.start);

  const baseIsKnown = ({ base, via, end }: Write) => {
    if (terms.remembers === 'ledger') return isDeepStrictEqual(base.via, via);
    if (base.ordinal === undefined) return true;
    const after = byStart.find(({ start }) => start >= end) ?? final;
    return after.ordinal - base.ordinal < terms.remembers;
  };
  return writes.filter(
    (write) =>
      write.via &&
      write.policy !== 'strict' &&
      !hadRival(model, write) &&
      (refusals.get(write.id) ?? 0) < terms.maxAttempts &&
      write.end - write.start < terms.writeTimeoutMs &&
      !outages.some((outage) => outage.member === write.via.member && overlap(outage, write)) &&
      baseIsKnown(write),
  );
}

export function* falseConflicts(history: History, model: Chains): Iterable<Violation> {
  for (const write of owed(history, model)) {
    if (write.verdict !== 'conflict') continue;
    yield { kind: 'false-conflict', detail: `${write.id} had a known base and no rival`, writes: [write] };
  }
}
