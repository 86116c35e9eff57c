// What Swarm's updater is doing to a service, or may be about to do.
import { field, type Json } from '../../json/value.ts';
import type { Service, Task } from './daemon.ts';
import { isJob } from './specs.ts';

/** Swarm creates the tasks that a write calls for well within this time. */
const REACTION_MS = 1_000;

/** Swarm may yet pause or roll back. It never ends the rollback of a job. */
export function isRolling({ Spec, UpdateStatus }: Service): boolean {
  return (UpdateStatus?.State === 'updating' || UpdateStatus?.State === 'rollback_started') && !isJob(Spec);
}

export function isPaused({ UpdateStatus }: Service): boolean {
  return UpdateStatus?.State?.endsWith('paused') ?? false;
}

/** If a task has just ended, Swarm's own rollback is a moment away. */
export function mayRollBack({ Spec, UpdateStatus }: Service): boolean {
  return UpdateStatus?.State === 'updating' && field(Spec, 'UpdateConfig', 'FailureAction') === 'rollback';
}

/** A reading can show a task's failure before the pause or rollback that follows it, which is the truer verdict. */
export function awaitsUpdater(service: Service, failed: Task, now: number): boolean {
  return isRolling(service) && now - Date.parse(failed.UpdatedAt) < REACTION_MS;
}

/** A write can make Swarm replace a task that has ended for a reason that no read shows, such as new credentials. */
export function hasReacted({ UpdatedAt }: Service, now: number): boolean {
  return now - Date.parse(UpdatedAt) >= REACTION_MS;
}

/** The settings that the present rollout follows. */
export function configOf({ Spec, UpdateStatus }: Service): Json | undefined {
  return UpdateStatus?.State?.startsWith('rollback') ? Spec.RollbackConfig : Spec.UpdateConfig;
}
