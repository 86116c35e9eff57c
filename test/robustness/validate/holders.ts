// The checker of a state lock. It knows only what clients saw, and excuses nothing.
import { type Interval, overlap } from '../../lab/guarded-cluster/history.ts';

/** From when a client heard that it had the lock, until it first asked to give the lock back. */
export interface Hold extends Interval {
  id: string;
  member: number;
  /** Its write of the state, which added `id` to the list that it had read, was acknowledged. */
  wrote: boolean;
}

export interface LockHistory {
  lock: string;
  holds: Hold[];
  /** How often a client was told that another had the lock. */
  refusals: number;
  /** The state's list, read after all faults were mended and all clients had stopped. */
  final: string[];
}

export interface LockViolation {
  kind: 'two-holders' | 'lost-state';
  detail: string;
}

export function checkHolders({ lock, holds, final }: LockHistory): LockViolation[] {
  const doubles = holds.flatMap((one, i) =>
    holds
      .slice(i + 1)
      .filter((other) => overlap(one, other))
      .map((other): LockViolation => ({ kind: 'two-holders', detail: `${one.id} and ${other.id} both held ${lock}` })),
  );
  const lost = holds
    .filter(({ id, wrote }) => wrote && !final.includes(id))
    .map(({ id }): LockViolation => ({ kind: 'lost-state', detail: `the state under ${lock} lost ${id}` }));
  return [...doubles, ...lost];
}

/** What a history put to the test. A handover is a hold that follows one through another sidecar. */
export function countHolds({ holds, refusals }: Pick<LockHistory, 'holds' | 'refusals'>) {
  const inOrder = holds.toSorted((a, b) => a.start - b.start);
  return {
    holds: holds.length,
    handovers: inOrder.filter((hold, i) => i > 0 && inOrder[i - 1].member !== hold.member).length,
    writes: holds.filter(({ wrote }) => wrote).length,
    refusals,
  };
}
