// What took effect: no edit is lost, no value appears from nowhere, and no refused write is applied.
import { isDeepStrictEqual } from 'node:util';
import { type Chains, lastReadBefore } from '../model/chains.ts';
import type { History } from '../model/history.ts';
import type { Violation } from './violation.ts';

export function* lostEdits({ writes, final }: History, model: Chains): Iterable<Violation> {
  const byId = new Map(writes.map((write) => [write.id, write]));
  for (const { spec, version } of model.timeline) {
    for (const [field, id] of Object.entries(spec)) {
      if (byId.get(id)?.field === field) continue;
      return yield { kind: 'invented-value', detail: `nobody wrote ${field}=${id} (version ${version})`, writes: [] };
    }
  }
  for (const write of model.effective) {
    const fork = model.successors(write.base, write.field);
    if (fork.length > 1 && fork[0] === write) {
      yield { kind: 'lost-edit', detail: `${fork.map(({ id }) => id).join(' and ')} replaced one value`, writes: fork };
    }
  }
  for (const field of model.fields) {
    for (const [i, later] of model.timeline.slice(1).entries()) {
      const earlier = model.timeline[i];
      if (model.position(later, field) >= model.position(earlier, field)) continue;
      const undone = byId.get(earlier.spec[field]);
      yield { kind: 'lost-edit', detail: `${undone.id} is gone at version ${later.version}`, writes: [undone] };
    }
    for (const missing of model.successors(final, field)) {
      yield { kind: 'lost-edit', detail: `${missing.id} is not in the final spec`, writes: [missing] };
    }
  }
}

export function* refusedButApplied(model: Chains): Iterable<Violation> {
  for (const write of model.effective) {
    if (write.verdict === 'conflict' || write.verdict === 'unsent') {
      yield { kind: 'refused-but-applied', detail: `${write.id} was answered as ${write.verdict}`, writes: [write] };
    }
  }
}

/** `strict` allows no new version between the read and the write, and `spec` no new spec. */
export function* ignoredPolicies(model: Chains): Iterable<Violation> {
  for (const write of model.effective) {
    const { base, policy, touched } = write;
    const before = lastReadBefore(model, write);
    const moved = touched || before.version > base.version;
    if ((policy === 'strict' && moved) || (policy === 'spec' && !isDeepStrictEqual(before.spec, base.spec))) {
      yield { kind: 'policy-ignored', detail: `${policy} should have refused ${write.id}`, writes: [write] };
    }
  }
}
