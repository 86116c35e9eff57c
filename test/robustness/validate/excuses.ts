// The exceptions that docs/guarantees.md states. Each explains one violation, and a run may use only a few.
import { type History, overlap, type Send, type Write } from '../../lab/guarded-cluster/history.ts';
import type { Report } from './check.ts';
import { sendsByWrite } from './sends.ts';
import type { Violation } from './violation.ts';

export interface Excuse {
  kind: Violation['kind'];
  reason: string;
  /** The id of the write that was lost, let through or refused. */
  write?: string;
}

/**
 * The most that a run may excuse of each kind, in percent of the writes that went through its sidecars. A single round
 * has only a few hundred writes, and one stall can time out a whole queue of them.
 */
const CAP_PERCENT = { 'lost-edit': 1, 'policy-ignored': 1, 'false-conflict': 5 };

/** How long after its connection broke a write that was never answered may still take effect. */
const LINGER_MS = 5_000;

/** Returns the function that gives a violation's excuse, if it has one. */
export function excuser(history: History): (violation: Violation) => string | undefined {
  const byWrite = sendsByWrite(history);
  const races = history.terms.atomic ? [] : unguardedRaces(history);
  const spent = new Set<Race>();

  return ({ kind, writes: [write] }) => {
    const sends = byWrite.get(write?.id) ?? [];
    if (kind === 'false-conflict') return whyRefused(history, write, sends);
    const own = races.filter(({ pair }) => pair.some((send) => sends.includes(send)));
    if (kind === 'policy-ignored') return own[0]?.cause;
    if (kind !== 'lost-edit') return undefined;
    // The later of two writes overwrites the earlier, so one race loses one edit, and never one that both carry.
    const race = own.find((each) => !spent.has(each) && each.pair.some(({ carries }) => !carries.includes(write.id)));
    spent.add(race);
    return race?.cause;
  };
}

function whyRefused(history: History, write: Write, sends: Send[]) {
  const { terms, failedReads, resets, object } = history;
  if (sends.filter(({ heard }) => heard === 'conflict').length >= terms.maxAttempts) return 'attempts ran out';
  const ownReads = failedReads.filter((read) => read.object === object && read.by === write.id);
  if (ownReads.some((read) => overlap(read, write))) return 'side read failed';
  if (write.end - earliestTurn(history, write, sends.at(-1)) >= terms.writeTimeoutMs) return 'time ran out';
  // A write reads after it was refused, so a reset that was over by then did not hit the read.
  const reading = { start: sends.at(-1)?.end ?? write.start, end: write.end };
  if (resets.some((reset) => reset.member === write.via.member && overlap(reset, reading))) return 'connection cut';
  return undefined;
}

/** --write-timeout does not run in the queue, and a write was still queued when the one before it was sent. */
function earliestTurn({ sends }: History, write: Write, last: Send | undefined) {
  if (!last) return write.start;
  const ahead = sends.findLast(
    ({ member, by, start }) => member === last.member && by !== last.by && start < last.start,
  );
  // A write that joined a batch shares the deadline of the batch's sender, which may have come before it.
  return Math.max(ahead?.start ?? 0, last.by === write.id ? write.start : 0);
}

/** Two sends that were in the upstream at once, because a fault had taken the turn from the first. */
interface Race {
  pair: [Send, Send];
  cause: string;
}

export function unguardedRaces(history: History): Race[] {
  const mayBeApplied = history.sends.filter(({ answered }) => answered !== 'conflict');
  return mayBeApplied.flatMap((first) => {
    const fault = first.orphaned ?? lostLock(history, first);
    if (!fault) return [];
    const end = first.answered === 'unknown' ? first.end + LINGER_MS : first.end;
    return mayBeApplied
      .filter((next) => next !== first && next.start >= fault.at && overlap(next, { start: first.start, end }))
      .map((next): Race => ({ pair: [first, next], cause: fault.cause }));
  });
}

/** The lock under which this was sent went to another sidecar, although its holder had not given it back. */
function lostLock({ locks }: History, { member, start }: Send) {
  const held = locks.findLastIndex((event) => event.member === member && event.at <= start);
  if (locks[held]?.action !== 'granted') return undefined;
  const next = locks.slice(held + 1).find((event) => event.member === member || event.action === 'granted');
  return next && next.member !== member ? { cause: 'lock lost', at: next.at } : undefined;
}

type Totals = Pick<Report, 'counts' | 'excused'>;

export function guardedWrites({ counts }: Pick<Report, 'counts'>) {
  return Object.entries(counts).reduce((sum, [front, { writes }]) => (front === 'bypass' ? sum : sum + writes), 0);
}

/** A run that excuses much has checked little, or has met a bug that looks like an exception. */
export function overCap(totals: Totals): string[] {
  const writes = guardedWrites(totals);
  return Object.entries(CAP_PERCENT).flatMap(([kind, percent]) => {
    const { length } = totals.excused.filter((excuse) => excuse.kind === kind);
    return length * 100 > percent * writes ? [`excused ${length} ${kind} in ${writes} writes, over ${percent}%`] : [];
  });
}

export function describeExcuses(totals: Totals): string {
  const counts = new Map<string, number>();
  for (const name of totals.excused.map(({ kind, reason }) => `${kind} (${reason})`).sort()) {
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const list = [...counts].map(([name, count]) => `${count} ${name}`).join(', ');
  return `${guardedWrites(totals)} writes through sidecars; excused: ${list || 'nothing'}`;
}
