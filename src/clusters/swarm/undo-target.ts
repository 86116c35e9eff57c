// The spec that an undo should store for a changed service, unless storing it would stop a one-shot or run an old one.
import { withFields } from '../../json/edit.ts';
import { equal, type JsonObject } from '../../json/value.ts';
import type { Undone } from '../../release/contract.ts';
import type { Service, Task } from './daemon.ts';
import { withoutUpdates } from './earlier-spec.ts';
import { RolloutJudge } from './judge.ts';
import { isJob, replicasOf } from './specs.ts';
import { isActive, isRunning } from './tasks.ts';
import type { Update } from './update.ts';
import { declaredIn, isCronJob, WAIT_LABEL, type Workload } from './workload.ts';

export const MAY_BE_ONE_SHOT = `it is still running and is never restarted, so it may be a migration; label it ${WAIT_LABEL}=complete or ${WAIT_LABEL}=healthy`;

export function targetOf(
  { Spec }: Service,
  tasks: readonly Task[],
  updates: readonly Update[],
  workload: Workload,
): { readonly spec: JsonObject } | Undone {
  const target = withoutUpdates(Spec, updates);
  const isBusy = tasks.some(isActive);
  if (workload === 'one-shot' || workload === 'undecided') {
    const isAwaited = workload === 'one-shot' && (isBusy || isJob(Spec));
    if (!changesSpec(updates) && !isAwaited) return { outcome: 'unchanged' };
    if ('spec' in target && workload === 'undecided' && equal(target.spec, Spec)) return target;
    // Work that a scheduler starts has no replicas between its runs, and should next run the earlier release.
    if ('spec' in target && replicasOf(Spec) === 0 && !isBusy) {
      if (isCronJob(Spec)) return { spec: withFields(target.spec, { Mode: Spec.Mode }) };
      if (replicasOf(target.spec) === 0) return target;
    }
    return workload === 'undecided' && isBusy ? { outcome: 'left', reason: MAY_BE_ONE_SHOT } : { outcome: 'one-shot' };
  }
  if ('paths' in target)
    return { outcome: 'left', reason: `another writer has since changed ${target.paths.join(', ')}` };
  const wouldRunAgain = workload === 'long-running' && !equal(target.spec, Spec) && replicasOf(target.spec) !== 0;
  if (wouldRunAgain && wasOneShot(updates))
    return { outcome: 'left', reason: 'it ran once before this release, and going back would run it again' };
  return target;
}

export function changesSpec(updates: readonly Update[]): boolean {
  return updates.some(({ before, stored }) => !equal(before, stored));
}

function wasOneShot([first]: readonly Update[]): boolean {
  if (!first) return false;
  const { before, tasks } = first;
  if (tasks.some(isRunning)) return declaredIn(before) === 'one-shot';
  return new RolloutJudge({ stored: before, updates: [first] }).workload === 'one-shot';
}
