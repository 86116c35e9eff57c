// Chooses the write that takes a service back to an earlier spec, so that it causes no outage that the release did not.
import { withFields } from '../../json/edit.ts';
import { equal, field, isObject, type Json, type JsonObject } from '../../json/value.ts';
import type { Service } from './daemon.ts';

export type Way =
  /** Swarm's own rollback, which follows the earlier `rollback_config`. */
  | { readonly by: 'rollback' }
  /** An update, which follows the `update_config` in its spec. */
  | { readonly by: 'update'; readonly spec: JsonObject };

/**
 * Swarm's own rollback is used where it gives the right spec. It brings the credentials back, and if it fails is not
 * itself rolled back to the release that is being undone. It is not used during a rollout: one that failed at that
 * moment would pause or reverse our rollback, where it leaves an update alone.
 */
export function wayBack({ Spec, PreviousSpec, UpdateStatus }: Service, spec: JsonObject, running: number): Way {
  const { UpdateConfig: release } = Spec;
  const isSafe = (config: Json | undefined): boolean =>
    startsFirst(config) || (!startsFirst(release) && (!stopsAll(config, running) || stopsAll(release, running)));
  const keepsTasks = running === 0 || ['TaskTemplate', 'EndpointSpec'].every((part) => equal(Spec[part], spec[part]));
  const mayRollBack = equal(PreviousSpec, spec) && UpdateStatus?.State !== 'updating';
  if (mayRollBack && (keepsTasks || isSafe(spec.RollbackConfig))) return { by: 'rollback' };
  if (keepsTasks || isSafe(spec.UpdateConfig)) return { by: 'update', spec };
  // The release itself brought the gentler order, so the earlier spec borrows it until its tasks run.
  const order = { Order: field(release, 'Order') ?? 'stop-first', Parallelism: parallelismOf(release) };
  const own = isObject(spec.UpdateConfig) ? spec.UpdateConfig : { FailureAction: 'pause', MaxFailureRatio: 0 };
  return { by: 'update', spec: withFields(spec, { UpdateConfig: withFields(own, order) }) };
}

function startsFirst(config: Json | undefined): boolean {
  return field(config, 'Order') === 'start-first';
}

/** A parallelism of 0 means all at once. */
function stopsAll(config: Json | undefined, running: number): boolean {
  return (parallelismOf(config) || running) >= running;
}

function parallelismOf(config: Json | undefined): number {
  return Number(field(config, 'Parallelism') ?? 1);
}
