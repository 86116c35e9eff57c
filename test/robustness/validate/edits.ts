// What took effect: no edit is lost, no value appears from nowhere, and no refused write is applied.
import { type Chains, differences, keptBy, lastReadBefore } from '../model/chains.ts';
import { FILE_VALUE, type History, type Write } from '../../lab/guarded-cluster/history.ts';
import type { Violation } from './violation.ts';

export function inventedValues({ writes }: History, model: Chains): Violation[] {
  const fieldOf = new Map(writes.map(({ id, field }) => [id, field]));
  for (const { spec, version } of model.timeline) {
    for (const [field, id] of Object.entries(spec)) {
      if (fieldOf.get(id) === field) continue;
      if (id === FILE_VALUE) {
        const detail = `a file's value replaced the live one in the kept field ${field} (version ${version})`;
        return [{ kind: 'kept-overwritten', detail, writes: [] }];
      }
      return [{ kind: 'invented-value', detail: `nobody wrote ${field}=${id} (version ${version})`, writes: [] }];
    }
  }
  return [];
}

/** One violation for each write that was lost, however many reads show that. No value may be invented. */
export function lostEdits({ writes, final }: History, model: Chains): Violation[] {
  const byId = new Map(writes.map((write) => [write.id, write]));
  const replacedBy = ({ base, field }: Write) => byId.get(base.spec[field]);
  const lost = new Map<Write, string>();
  for (const field of model.fields) {
    for (const [i, later] of model.timeline.slice(1).entries()) {
      const earlier = model.timeline[i];
      let write = byId.get(earlier.spec[field]);
      for (let undone = model.position(earlier, field) - model.position(later, field); undone > 0; undone--) {
        lost.set(write, `${write.id} is gone at version ${later.version}`);
        write = replacedBy(write);
      }
    }
  }
  const kept = new Set<Write>();
  for (const id of Object.values(final.spec)) {
    for (let write = byId.get(id); write; write = replacedBy(write)) kept.add(write);
  }
  for (const write of model.effective) {
    if (kept.has(write) || lost.has(write)) continue;
    lost.set(write, `${write.id} is not in the final spec, and no write that had seen it is`);
  }
  return [...lost].map(([write, detail]) => ({ kind: 'lost-edit', detail, writes: [write] }));
}

export function* refusedButApplied(model: Chains): Iterable<Violation> {
  for (const write of model.effective) {
    if (write.verdict === 'conflict' || write.verdict === 'unsent') {
      yield { kind: 'refused-but-applied', detail: `${write.id} was answered as ${write.verdict}`, writes: [write] };
    }
  }
}

/**
 * `strict` allows no new version between the read and the write, and `spec` no change to a field that the write owns.
 * The authored index counts only the versions that change more than an autoscaled count.
 */
export function* ignoredPolicies(model: Chains): Iterable<Violation> {
  for (const write of model.effective) {
    const { base, policy, touched, authored } = write;
    const before = lastReadBefore(model, write);
    const changed = (ignored: string[]) => differences(before.spec, base.spec, ignored).length > 0;
    const moved = authored ? changed(model.terms.autoscaled) : touched || before.version > base.version;
    if ((policy === 'strict' && moved) || (policy === 'spec' && changed(keptBy(write, model.terms)))) {
      yield { kind: 'policy-ignored', detail: `${policy} should have refused ${write.id}`, writes: [write] };
    }
  }
}
