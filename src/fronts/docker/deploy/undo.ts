// Puts a service back as it was before the command, and keeps what another writer has done to it since.
import { merge } from '../../../guard/merge.ts';
import { mapField, withFields } from '../../../json/edit.ts';
import { equal, field, type Json, type JsonObject } from '../../../json/value.ts';
import type { Undone, WriteGate } from '../../../release/contract.ts';
import { classify, errorMessage } from '../replies.ts';
import { SERVICE } from '../shapes.ts';
import { type Daemon, type DaemonCall, refusal, type Service } from './daemon.ts';
import type { Readings } from './readings.ts';
import type { Update } from './steps.ts';
import { followRollout, wentBack } from './watch.ts';

const NO_CREDENTIALS = Buffer.from('{}').toString('base64');
const CREDENTIALS_GONE = 'any registry credentials that it had are gone; deploy it again with --with-registry-auth';

/** Where the registry credentials from before the command are. No read shows them, but a write can take them over. */
type Credentials = 'in the spec' | 'in the previous spec' | 'overwritten';

/** A delete is not conditional, so an edit that lands between the read and the delete goes with the service. */
export async function removeCreated(
  daemon: Daemon,
  gate: WriteGate,
  id: string,
  writes: readonly { readonly stored: JsonObject }[],
): Promise<Undone> {
  const service = await daemon.service(id);
  if (!service) return { outcome: 'removed' };
  if (!writes.some(({ stored }) => equal(stored, service.Spec))) {
    return { outcome: 'left', reason: 'another writer has changed it since the command created it' };
  }
  await gate();
  const reply = await daemon.call({ route: 'DELETE /services/{id}', id });
  if (reply.status >= 300 && reply.status !== 404) throw refusal(reply);
  return { outcome: 'removed' };
}

export class Restoration {
  readonly #id: string;
  readonly #updates: readonly Update[];
  readonly #readings: Readings;
  /** A write of ours that has no answer. A second rollback would take the first one back. */
  #unanswered: { readonly version: number; readonly result: Undone } | undefined;

  constructor(id: string, updates: readonly Update[], readings: Readings) {
    this.#id = id;
    this.#updates = updates;
    this.#readings = readings;
  }

  async run(daemon: Daemon, gate: WriteGate): Promise<Undone> {
    for (;;) {
      const undone = await this.#attempt(daemon, gate);
      if (undone) return undone;
    }
  }

  /** Undefined if the service changed between the read and the write. */
  async #attempt(daemon: Daemon, gate: WriteGate): Promise<Undone | undefined> {
    const id = this.#id;
    const service = await daemon.service(id);
    if (!service) return { outcome: 'left', reason: 'another writer has removed it' };
    const { Spec: current, Version } = service;
    const target = withoutUpdates(current, this.#updates);
    if ('paths' in target) {
      return { outcome: 'left', reason: `another writer has since changed ${target.paths.join(', ')}` };
    }
    const { spec } = target;
    const isBack = equal(spec, current);
    if (isBack && this.#unanswered && this.#unanswered.version !== Version.Index) return this.#unanswered.result;

    const updates = [{ before: current, stored: spec, tasks: await daemon.tasks([id]) }];
    const { watch } = followRollout(this.#readings, { id, stored: spec, updates });
    const credentials = findCredentials(service, this.#updates);
    const changedSpec = this.#updates.some(({ before, stored }) => !equal(before, stored));
    // Credentials alone are worth a write, except to a job, which any write runs again.
    if (isBack && (credentials !== 'in the previous spec' || service.JobStatus)) {
      if (!changedSpec) return { outcome: 'unchanged' };
      return { outcome: wentBack(service) ? 'rolled back' : 'restored', watch };
    }

    // The command's credentials will do for the same registry, and must not be shown to another.
    const dropsCredentials = credentials === 'overwritten' && registryOf(spec) !== registryOf(current);
    const caveat = dropsCredentials ? CREDENTIALS_GONE : undefined;
    const result: Undone = changedSpec ? { outcome: 'restored', watch, caveat } : { outcome: 'unchanged' };
    const headers = dropsCredentials ? ['X-Registry-Auth', NO_CREDENTIALS] : [];
    await gate();
    this.#unanswered = { version: Version.Index, result };
    const reply = await daemon.call({ ...writeOf(service, spec, credentials), headers });
    const { status } = classify(reply);
    if (status === 'applied') return result;
    if (status === 'invalid')
      return { outcome: 'left', reason: `Swarm refuses its earlier spec: ${errorMessage(reply)}` };
    if (status === 'failed') throw refusal(reply);
    return undefined;
  }
}

/**
 * Swarm's own rollback is used where it gives the right spec. It follows `rollback_config`, brings the credentials
 * back, and if it fails is not itself rolled back to the release that is being undone. It is not used during a
 * rollout: one that failed at that moment would pause or reverse our rollback, where it leaves an update alone.
 */
function writeOf(service: Service, spec: JsonObject, credentials: Credentials): DaemonCall {
  const { ID, Version, PreviousSpec, UpdateStatus } = service;
  const canRollBack = equal(PreviousSpec, spec) && credentials !== 'overwritten' && UpdateStatus?.State !== 'updating';
  const query: Record<string, string> = { version: String(Version.Index) };
  if (canRollBack) query.rollback = 'previous';
  else if (credentials === 'in the previous spec') query.registryAuthFrom = 'previous-spec';
  return { route: 'POST /services/{id}/update', id: ID, query, body: spec };
}

/** Takes the command's writes out of a spec, the latest first, so that edits between them are kept too. */
export function withoutUpdates(
  current: JsonObject,
  updates: readonly Pick<Update, 'before' | 'stored'>[],
): { readonly spec: JsonObject } | { readonly paths: readonly string[] } {
  let spec = current;
  for (const { before, stored } of updates.toReversed()) {
    // The merge counts restarts up, never down, so it is shown none.
    const restarts = restartsIn(equal(restartsIn(spec), restartsIn(stored)) ? before : spec);
    const merged = merge(withRestarts(stored, 0), withRestarts(spec, 0), withRestarts(before, 0), SERVICE);
    if (merged.outcome === 'conflict') return merged;
    spec = withRestarts(merged.spec as JsonObject, restarts);
  }
  return { spec };
}

function restartsIn(spec: JsonObject): Json | undefined {
  return field(spec, 'TaskTemplate', 'ForceUpdate');
}

function withRestarts(spec: JsonObject, count: Json | undefined): JsonObject {
  return mapField(spec, 'TaskTemplate', (template) => withFields(template, { ForceUpdate: count }));
}

function findCredentials(service: Service, updates: readonly Update[]): Credentials {
  const { Spec, PreviousSpec } = service;
  const first = updates.findIndex(({ replacesAuth }) => replacesAuth);
  const last = updates.at(-1);
  if (first < 0 || !last) return 'in the spec';
  if (first < updates.length - 1) return 'overwritten';
  if (equal(Spec, last.stored) && equal(PreviousSpec, last.before)) return 'in the previous spec';
  return equal(Spec, last.before) && wentBack(service) ? 'in the spec' : 'overwritten';
}

/** Empty for Docker Hub. An image's first part names a registry only if it looks like a host. */
function registryOf(spec: JsonObject): string {
  const image = field(spec, 'TaskTemplate', 'ContainerSpec', 'Image');
  const host = typeof image === 'string' ? /^(localhost|[^/]*[.:][^/]*)\//.exec(image)?.[1] : undefined;
  return host === undefined || host === 'docker.io' ? '' : host;
}
