// What became of a deploy whose command was started, and the exit code that says so.
import type { Refusal, Tracked } from './contract.ts';
import type { Ending, Status, Subject } from './record.ts';
import type { Undo } from './undo.ts';
import type { Rollout } from './wait.ts';

export const EXIT_FAILED = 3;
export const EXIT_UNDO_INCOMPLETE = 4;
export const EXIT_NO_LOCK = 5;
const EXIT_NEEDS_A_LOOK = 6;

export interface Report {
  /** Absent if `run` was stopped and the command has not ended. */
  readonly commandExit: Exit | undefined;
  readonly changes: readonly Tracked[];
  readonly refusals: readonly Refusal[];
  /** Each says how the command went, or may have gone, round the sidecar. */
  readonly unguarded: readonly string[];
  readonly rollouts: readonly Rollout<Tracked>[];
  /** Why it is not known what the command changed. */
  readonly unknown?: string;
  /** Why a lock that a write needed was not had. */
  readonly denial?: string;
  /** The signal that cut the deploy short. */
  readonly stoppedBy?: NodeJS.Signals;
  /** The last lines of failed tasks. */
  readonly logs?: ReadonlyMap<Tracked, readonly string[]>;
  /** Present if an undo was begun. */
  readonly undos?: readonly Undo[];
  /** The planned writes that a failure kept from being sent. */
  readonly unsent?: readonly Subject[];
  /** The removals that were put off until the release had passed, and then failed. */
  readonly unremoved?: readonly Refusal[];
  /** How `--verify` ended, if it was not with 0. */
  readonly verifyExit?: Exit;
  /** Why the record does not say that the release is complete, so that a recovery would undo it. */
  readonly unrecorded?: string;
  /** Its own `run` died before it had passed. */
  readonly isInterrupted?: boolean;
  /** These are known once it has ended. `revision` is a line for the summary. */
  readonly status?: Status;
  readonly ending?: Ending;
  readonly revision?: string;
  readonly reference?: string;
}

export const NOTHING: Report = { commandExit: 0, changes: [], refusals: [], unguarded: [], rollouts: [] };

export function isAwaited({ action, isSetting }: Tracked): boolean {
  return action !== 'removed' && !isSetting;
}

export function isHealthy({ verdict }: Rollout<unknown>): boolean {
  return verdict?.state === 'healthy';
}

export function hasFailed(report: Report): boolean {
  const { commandExit, refusals, unguarded, rollouts, unknown, denial, stoppedBy } = report;
  if (commandExit !== 0 || unknown || denial || stoppedBy || refusals.length + unguarded.length > 0) return true;
  if (report.unsent?.length || report.verifyExit || report.unrecorded || report.isInterrupted) return true;
  return rollouts.some((rollout) => !isHealthy(rollout) && !rollout.object.isBystander);
}

/** A service that was to be pruned still runs beside the release. A config or secret that stays harms nothing. */
export function leavesOldService({ unremoved = [] }: Report): boolean {
  return unremoved.some(({ kind }) => kind === 'service');
}

export function exitOf(report: Report, keptLocks: boolean, isAtomic: boolean): Exit {
  const { commandExit, rollouts, undos, unknown, denial, stoppedBy } = report;
  if (undos?.some(({ problem, isUnconfirmed }) => problem ?? isUnconfirmed) || (isAtomic && unknown))
    return EXIT_UNDO_INCOMPLETE;
  if (!keptLocks || denial) return EXIT_NO_LOCK;
  if (commandExit) return commandExit;
  if (stoppedBy) return stoppedBy;
  if (hasFailed(report)) return EXIT_FAILED;
  return rollouts.every(isHealthy) && !leavesOldService(report) ? 0 : EXIT_NEEDS_A_LOOK;
}

/** An exit code, or the signal to die of. */
export type Exit = number | NodeJS.Signals;
