// No second send: a write goes upstream again only after a reply that proves it was not applied.
import type { History } from '../model/history.ts';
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
