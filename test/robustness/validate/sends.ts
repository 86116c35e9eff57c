// A write goes upstream again only after a reply that proves it was not applied, and at most --max-attempts times.
import type { History, Send } from '../../lab/guarded-cluster/history.ts';
import type { Violation } from './violation.ts';

export function* secondSends({ sends, writes }: History): Iterable<Violation> {
  const mayBeApplied = new Set<string>();
  for (const { by, carries, heard } of sends) {
    if (mayBeApplied.has(by)) {
      const detail = `${by} was sent again with no proof that it had not been applied`;
      yield { kind: 'second-send', detail, writes: writes.filter(({ id }) => id === by) };
    }
    // A coalesced write travels in another's request.
    if (heard !== 'conflict') for (const id of [by, ...carries]) mayBeApplied.add(id);
  }
}

/** Each write's sends by its id: its own requests, and the batches in which it travelled. */
export function sendsByWrite({ sends, writes }: History): Map<string, Send[]> {
  // Once a write may have been applied, other bodies hold its id just because they hold the current spec.
  const unapplied = new Set(writes.filter(({ via }) => via).map(({ id }) => id));
  const byWrite = new Map<string, Send[]>();
  for (const send of sends) {
    for (const id of new Set([send.by, ...send.carries.filter((carried) => unapplied.has(carried))])) {
      byWrite.set(id, [...(byWrite.get(id) ?? []), send]);
      if (send.answered !== 'conflict') unapplied.delete(id);
    }
  }
  return byWrite;
}

export function* tooManySends(history: History): Iterable<Violation> {
  const { writes, terms } = history;
  for (const [id, { length }] of sendsByWrite(history)) {
    if (length <= terms.maxAttempts) continue;
    const detail = `${id} was sent ${length} times, and --max-attempts is ${terms.maxAttempts}`;
    yield { kind: 'too-many-sends', detail, writes: writes.filter((write) => write.id === id) };
  }
}
