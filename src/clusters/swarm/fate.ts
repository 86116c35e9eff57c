// Whether a service still has the spec that the command stored.
import { changedPaths, same } from '../../spec/compare.ts';
import { shortlist } from '../../spec/paths.ts';
import { equal, type Json, type JsonObject } from '../../json/value.ts';
import { without } from './predict-stored.ts';
import { SERVICE } from './shapes.ts';
import type { Service } from './daemon.ts';

/** Undefined while the service runs what the command stored. Another's scale, labels or restart do not change that. */
export function fateOf(
  service: Service,
  stored: JsonObject,
  earlierSpecs: readonly JsonObject[],
): 'rolled back' | 'replaced' | undefined {
  const { Spec } = service;
  if (equal(Spec, stored)) return undefined;
  if (wentBack(service) && earlierSpecs.some((before) => equal(Spec, before))) return 'rolled back';
  return runsTheSame(Spec, stored) ? undefined : 'replaced';
}

export function describeReplacement({ Spec }: Service, stored: JsonObject): string {
  return `another writer changed ${shortlist(changedPaths(whatRuns(stored), whatRuns(Spec), SERVICE)).join(', ')}`;
}

/** Swarm's own rollback leaves no previous spec, whatever becomes of the status. */
export function wentBack({ PreviousSpec, UpdateStatus }: Service): boolean {
  return !PreviousSpec || Boolean(UpdateStatus?.State?.startsWith('rollback'));
}

/** The CLI sorts mounts and adds `:latest` whenever it edits a service, so the specs are compared by meaning. */
export function runsTheSame(a: JsonObject, b: JsonObject): boolean {
  return same(whatRuns(a), whatRuns(b), SERVICE);
}

function whatRuns({ TaskTemplate = null, EndpointSpec, Networks }: JsonObject): Json {
  return { TaskTemplate: without(TaskTemplate, ['ForceUpdate']), EndpointSpec, Networks };
}
