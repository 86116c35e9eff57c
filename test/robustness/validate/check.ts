// The checker: a pure function from one object's history to its violations, and to counts of what was put to the test.
import { chains, lastReadBefore } from '../model/chains.ts';
import { type History, overlap, type Write } from '../model/history.ts';
import { falseConflicts, hadRival, owed } from './conflicts.ts';
import { ignoredPolicies, lostEdits, refusedButApplied } from './edits.ts';
import { secondSends } from './sends.ts';
import type { Violation } from './violation.ts';

export type Counts = Record<string, number>;

export interface Report {
  violations: Violation[];
  /** By front, with `bypass` for writes that went straight to the upstream. */
  counts: Record<string, Counts>;
}

export function check(history: History): Report {
  const model = chains(history);
  const lost = [...lostEdits(history, model)];
  const always = [...refusedButApplied(model), ...secondSends(history)];
  // The other checks need an order of versions, which a lost edit breaks.
  if (lost.length > 0) {
    const excused = lost.some((violation) => metOverrun(history, violation));
    if (!excused) return { violations: [...lost, ...always], counts: {} };
    return { violations: always, counts: { excused: { objects: 1, writes: history.writes.length } } };
  }

  const counts: Report['counts'] = {};
  const count = (name: string, writes: Write[]) => {
    for (const { via } of writes) {
      const row = (counts[via?.front ?? 'bypass'] ??= {});
      row[name] = (row[name] ?? 0) + 1;
    }
  };
  const { writes, sends } = history;
  const answered = (verdict: string) => writes.filter((write) => write.verdict === verdict);
  const wasStale = (write: Write) => write.touched || lastReadBefore(model, write).version > write.base.version;
  const senders = new Set(sends.filter(({ answered }) => answered === 'applied').map(({ by }) => by));
  count('writes', writes);
  count('applied', answered('applied'));
  count('unanswered', answered('unknown'));
  count(
    'unansweredButApplied',
    model.effective.filter(({ verdict }) => verdict === 'unknown'),
  );
  count(
    'realConflicts',
    answered('conflict').filter((write) => hadRival(model, write)),
  );
  count(
    'savedAsOwed',
    owed(history, model).filter((write) => write.verdict === 'applied' && wasStale(write)),
  );
  count(
    'coalesced',
    answered('applied').filter(({ id, via }) => via && !senders.has(id)),
  );
  return { violations: [...always, ...ignoredPolicies(model), ...falseConflicts(history, model)], counts };
}

/** The stated exception where the upstream's check is not atomic: a write that outlived its deadline met this one. */
function metOverrun({ terms, sends }: History, { writes }: Violation) {
  const late = sends.filter(({ overran, answered }) => overran && answered !== 'conflict');
  return !terms.atomic && late.some(({ end }) => writes.some((write) => overlap(write, { start: end - 1000, end })));
}

export function addCounts(total: Report['counts'], more: Report['counts']) {
  for (const [front, row] of Object.entries(more)) {
    for (const [name, n] of Object.entries(row)) (total[front] ??= {})[name] = (total[front][name] ?? 0) + n;
  }
  return total;
}

/** A run in which nothing raced proves nothing. `wanted` has the least counts, and this says which fell short. */
export function shortfalls(counts: Report['counts'], wanted: Report['counts']): string[] {
  return Object.entries(wanted).flatMap(([front, row]) =>
    Object.entries(row)
      .filter(([name, least]) => (counts[front]?.[name] ?? 0) < least)
      .map(([name, least]) => `${front} had ${counts[front]?.[name] ?? 0} ${name}, and needs ${least}`),
  );
}
