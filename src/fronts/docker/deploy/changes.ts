// Folds the command's writes to one service into one change.
import { alwaysFailed, type Change } from '../../../release/contract.ts';
import type { Cluster } from './cluster.ts';
import { RolloutJudge } from './judge.ts';
import { lastLinesOf } from './logs.ts';
import { removeCreated } from './removal.ts';
import type { Step } from './steps.ts';
import { Restoration } from './undo.ts';
import { changesSpec } from './undo-target.ts';

/** What the journal knows of a service beside its steps. */
export interface Circumstances extends Pick<Change, 'byProvisioner' | 'dismissWaiters'> {
  /** It was created under the name of a service that the command had removed. */
  readonly isReplacement: boolean;
}

/** Undefined if the steps come to nothing. */
export function toChange(
  steps: readonly Step[],
  cluster: Cluster,
  { isReplacement, ...ofClient }: Circumstances,
): Change | undefined {
  if (!steps[0]) return undefined;
  const { id, name } = steps[0];
  const creation = steps.find((step) => step.did === 'create');
  const updates = steps.filter((step) => step.did === 'update');
  if (steps.some(({ did }) => did === 'remove'))
    return creation ? undefined : beyondReach(name, 'removed', 'it is gone');
  const unknown = steps.find((step) => step.did === 'unknown');
  const stored = (updates.at(-1) ?? creation)?.stored;
  if (unknown || !stored) return beyondReach(name, 'changed', unknown?.reason ?? '');

  const judge = new RolloutJudge({ stored, updates });
  const written = { cluster, id, judge };
  const restoration = new Restoration(written, updates);
  const isUnchanged = !creation && !changesSpec(updates);
  return {
    ...ofClient,
    kind: 'service',
    name,
    action: creation ? 'created' : isUnchanged ? 'unchanged' : 'changed',
    get isOneShot() {
      return judge.workload === 'one-shot';
    },
    get mayBeOneShot() {
      return judge.workload === 'undecided';
    },
    get isBystander() {
      return isUnchanged && updates[0]?.wasDown === true && !this.isOneShot;
    },
    watch: cluster.watch(id, judge),
    lastLines: async (count, signal) =>
      judge.lastFailure ? lastLinesOf(judge.lastFailure, count, cluster, signal) : [],
    async undo(options) {
      if (!creation) return restoration.run(options);
      if (isReplacement) return { outcome: 'left', reason: 'it stands in for a service that the command removed' };
      return removeCreated(written, [creation.stored, ...updates.map((update) => update.stored)], options);
    },
  };
}

/** For a service that cannot be read just now. Each look and each undo first tries to learn what was stored. */
export function unsettledChange(
  name: string,
  action: Change['action'],
  settle: (signal: AbortSignal) => Promise<Change | undefined>,
): Change {
  const lost = alwaysFailed('the write to it was lost');
  return {
    kind: 'service',
    name,
    action,
    watch: {
      look: async (excused, signal) => ((await settle(signal))?.watch ?? lost).look(excused, signal),
      pause: () => Promise.resolve(),
    },
    undo: async (options) => (await settle(options.signal))?.undo(options) ?? { outcome: 'unchanged' },
  };
}

/** A change that can be neither followed nor undone. */
function beyondReach(name: string, action: Change['action'], reason: string): Change {
  return {
    kind: 'service',
    name,
    action,
    watch: alwaysFailed(reason),
    undo: () => Promise.resolve({ outcome: 'left', reason }),
  };
}
