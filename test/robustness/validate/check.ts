// The checker: a pure function from one object's history to its violations, and to counts of what was put to the test.
import { type Chains, chains, differences, lastReadBefore, without } from '../model/chains.ts';
import type { History, Write } from '../../lab/guarded-cluster/history.ts';
import { falseConflicts, hadRival, owed } from './conflicts.ts';
import { ignoredPolicies, inventedValues, lostEdits, refusedButApplied } from './edits.ts';
import { type Excuse, excuser } from './excuses.ts';
import { secondSends, tooManySends } from './sends.ts';
import type { Violation } from './violation.ts';

export type Counts = Record<string, number>;

export interface Report {
  violations: Violation[];
  /** One for each violation that a stated exception explains. */
  excused: Excuse[];
  /** By front, with `bypass` for writes that went straight to the upstream. */
  counts: Record<string, Counts>;
}

export function check(history: History): Report {
  const model = chains(history);
  const invented = inventedValues(history, model);
  const violations = [...invented, ...refusedButApplied(model), ...secondSends(history), ...tooManySends(history)];
  const excused: Excuse[] = [];
  if (invented.length > 0) return { violations, excused, counts: {} };

  const reasonFor = excuser(history);
  /** Whether each of them has an excuse of its own. */
  const judge = (found: Iterable<Violation>) => {
    const before = violations.length;
    for (const violation of found) {
      const reason = reasonFor(violation);
      if (reason) excused.push({ kind: violation.kind, reason, write: violation.writes[0].id });
      else violations.push(violation);
    }
    return violations.length === before;
  };
  const losses = lostEdits(history, model);
  // The other checks need an order of versions, which a lost edit breaks. Erasing the excused ones restores it.
  if (!judge(losses)) return { violations, excused, counts: {} };
  const lost = losses.flatMap(({ writes }) => writes);
  const ordered = chains(without(history, lost));
  judge(ignoredPolicies(ordered));
  judge(falseConflicts(history, model, lost));
  return { violations, excused, counts: tally(history, model, ordered, lost) };
}

function tally(history: History, model: Chains, ordered: Chains, lost: Write[]) {
  const counts: Report['counts'] = {};
  const count = (name: string, writes: Write[]) => {
    for (const { via } of writes) {
      const row = (counts[via?.front ?? 'bypass'] ??= {});
      row[name] = (row[name] ?? 0) + 1;
    }
  };
  const { writes, sends } = history;
  const answered = (verdict: string) => writes.filter((write) => write.verdict === verdict);
  const stale = ordered.effective.filter(
    (write) => write.touched || lastReadBefore(ordered, write).version > write.base.version,
  );
  const staleIds = new Set(stale.map(({ id }) => id));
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
    answered('conflict').filter((write) => hadRival(model, write, lost)),
  );
  const saved = owed(history, model, lost).filter(({ id, verdict }) => verdict === 'applied' && staleIds.has(id));
  count('savedAsOwed', saved);
  count(
    'keeping',
    writes.filter(({ kept }) => kept?.length),
  );
  const keptAnEdit = (write: Write) =>
    differences(lastReadBefore(ordered, write).spec, write.base.spec).some((field) => write.kept.includes(field));
  count(
    'keptRivalsEdit',
    stale.filter((write) => write.kept?.length && keptAnEdit(write)),
  );
  count(
    'authored',
    writes.filter(({ authored }) => authored),
  );
  count(
    'authoredSaved',
    saved.filter(({ authored }) => authored),
  );
  count(
    'coalesced',
    answered('applied').filter(({ id, via }) => via && !senders.has(id)),
  );
  return counts;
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
