// What a service would be without the command's writes: its spec, and its registry credentials.
import { mapField, withFields } from '../../json/edit.ts';
import { equal, field, type Json, type JsonObject } from '../../json/value.ts';
import { merge } from '../../spec/merge.ts';
import type { Service } from './daemon.ts';
import { wentBack } from './fate.ts';
import { SERVICE } from './shapes.ts';
import { imageOf, replicasOf } from './specs.ts';
import type { Update } from './update.ts';

/** Where the registry credentials from before the command are. No read shows them, but a write can take them over. */
export type Credentials = 'in the spec' | 'in the previous spec' | 'overwritten';

type Writes = readonly Pick<Update, 'before' | 'stored'>[];
type Earlier = { readonly spec: JsonObject } | { readonly paths: readonly string[] };

export function withoutUpdates(current: JsonObject, updates: Writes): Earlier {
  const stepwise = takeOut(current, updates);
  const last = updates.at(-1);
  if ('spec' in stepwise || !last) return stepwise;
  // An undo that was cut short has gone past the specs in between, so the writes are tried as one too.
  const first = takeOut(last.stored, updates);
  const atOnce = 'spec' in first && takeOut(current, [{ before: first.spec, stored: last.stored }]);
  return atOnce && 'spec' in atOnce ? atOnce : stepwise;
}

/** Takes the command's writes out of a spec, the latest first, so that edits between them are kept too. */
function takeOut(current: JsonObject, updates: Writes): Earlier {
  let spec = current;
  for (const update of updates.toReversed()) {
    const { stored } = update;
    const before = leavingCount(update, spec);
    // The merge counts restarts up, never down, so it is shown none.
    const restarts = restartsIn(equal(restartsIn(spec), restartsIn(stored)) ? before : spec);
    const merged = merge(withRestarts(stored, 0), withRestarts(spec, 0), withRestarts(before, 0), SERVICE);
    if (merged.outcome === 'conflict') return { paths: merged.paths };
    spec = withRestarts(merged.spec as JsonObject, restarts);
  }
  return { spec };
}

/**
 * What to go back to, if another writer has scaled the service since. An autoscaler soon corrects the count that a deploy
 * has reset, and that must not keep a failed image running. A write that only scaled has nothing else to take back.
 */
function leavingCount({ before, stored }: Writes[number], current: JsonObject): JsonObject {
  const rest = withFields(before, { Mode: stored.Mode });
  return replicasOf(current) === replicasOf(stored) || equal(rest, stored) ? before : rest;
}

export function restartsIn(spec: JsonObject): Json | undefined {
  return field(spec, 'TaskTemplate', 'ForceUpdate');
}

export function withRestarts(spec: JsonObject, count: Json | undefined): JsonObject {
  return mapField(spec, 'TaskTemplate', (template) => withFields(template, { ForceUpdate: count }));
}

export function findCredentials(service: Service, updates: readonly Update[]): Credentials {
  const { Spec, PreviousSpec } = service;
  const first = updates.findIndex(({ replacesAuth }) => replacesAuth);
  const last = updates.at(-1);
  if (first < 0 || !last) return 'in the spec';
  if (first < updates.length - 1) return 'overwritten';
  if (equal(Spec, last.stored) && equal(PreviousSpec, last.before)) return 'in the previous spec';
  return equal(Spec, last.before) && wentBack(service) ? 'in the spec' : 'overwritten';
}

/** Empty for Docker Hub. An image's first part names a registry only if it looks like a host. */
export function registryOf(spec: JsonObject): string {
  const host = /^(localhost|[^/]*[.:][^/]*)\//.exec(imageOf(spec.TaskTemplate))?.[1];
  return host === undefined || host === 'docker.io' ? '' : host;
}

export const NO_CREDENTIALS = Buffer.from('{}').toString('base64');
