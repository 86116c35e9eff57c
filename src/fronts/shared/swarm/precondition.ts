// Swarm's rules for a versioned write, which are the same over the Engine API and over SwarmKit's Control API.
import type { Comparison, Objection, Precondition } from '../../../guard/contract.ts';
import type { Policy } from '../../../guard/decide.ts';
import type { Ledger } from '../../../guard/ledger.ts';
import type { Json, JsonObject } from '../../../json/value.ts';
import { Amender } from './amend.ts';
import type { ObjectVersion, SwarmApi, SwarmSnapshot, SwarmUpdate } from './api.ts';
import { type Base, holdBase, type View } from './objects.ts';

/** Rotating a join token or the unlock key leaves no mark on the spec, so only the version shows that another came first. */
export function swarmPolicy(asked: Policy, rotates: boolean): Policy {
  return rotates ? 'strict' : asked;
}

export function swarmPrecondition<Reply, Request>(
  update: SwarmUpdate,
  api: SwarmApi<Reply, Request>,
  ledger: Ledger,
): Precondition<Reply, Request, SwarmSnapshot<Reply>> {
  const { id, version } = update;
  const { batch, rereads } = api;
  const [plain] = api.views;
  // The base is held from the start, so that the ledger cannot evict it while the write waits for its turn.
  const held = holdBase(ledger, update, version, api.views);
  const findBase = (views: readonly View[]): Base | undefined => {
    api.flush?.();
    const found = holdBase(ledger, update, version, views);
    if (found) return found;
    return held && views.includes(held.view) ? held : undefined;
  };
  const amends = (api.options.skipUnchanged || api.options.awaitRollout) && update.kind === 'service';
  const amender = amends && !update.rollsBack ? new Amender(update, api) : undefined;

  return {
    version,
    shape: api.shape,
    current: (deadline) => read(update, api, findBase(api.views)?.view ?? plain, deadline),
    async base(current, deadline) {
      const base = findBase([current.view]);
      if (!base && current.version !== version) ledger.misses++;
      // The name in the request may have been given to another object since.
      if (!base || current.id !== id) return undefined;
      const snapshot = toSnapshot(update, api, { id, version, entry: base.entry() }, base.view);
      await api.beforeMerge?.(snapshot.spec, deadline);
      return snapshot;
    },
    otherPossibleBases: rereads && ((current, deadline) => otherPossibleBases(update, api, ledger, current, deadline)),
    edit: api.edit,
    // A rollback ignores the spec in its request.
    keep: update.rollsBack ? undefined : api.keep,
    objection: (spec, reading, deadline) => restartsPausedRollout(update, api, spec, reading, deadline),
    acknowledge: api.acknowledge,
    amend: amender && ((spec, current, deadline) => amender.amend(spec, current, deadline)),
    rewrite: (current, merged) => api.rewrite(current.version, merged),
    // The members of a batch share one reading, so their bases must be of one view. Where a failed rollout is rolled
    // back, one bad edit would take the others back with it.
    batch:
      batch && update.kind === 'service' && held?.view === plain && !rereads
        ? { key: batch.key, allows: (spec) => !batch.rollsBackOnFailure(spec) }
        : undefined,
  };
}

async function read<Reply>(
  update: SwarmUpdate,
  api: SwarmApi<Reply, unknown>,
  view: View,
  deadline: AbortSignal,
): Promise<SwarmSnapshot<Reply>> {
  return toSnapshot(update, api, await api.read(view, deadline), view);
}

function toSnapshot<Reply>(
  { usesPreviousSpec }: SwarmUpdate,
  { decode, paths }: SwarmApi<Reply, unknown>,
  { id, version, entry, reply }: ObjectVersion & { readonly reply?: Reply },
  view: View,
): SwarmSnapshot<Reply> {
  const pins: JsonObject = {};
  if (usesPreviousSpec) pins[paths.previousSpec] = entry.PreviousSpec === undefined ? null : decode(entry.PreviousSpec);
  // Every update of a job-mode service runs it again, so a write must not pass over another's run.
  if (entry.JobIteration !== undefined) pins[paths.jobIteration] = entry.JobIteration;
  const pinned = Object.keys(pins).length > 0 ? pins : undefined;
  return { id, version, view, spec: decode(entry.Spec), pinned, pausedRollout: entry.PausedRollout, entry, reply };
}

/** Pairs each version that the client read later with the current object, read in the same view. */
async function otherPossibleBases<Reply>(
  update: SwarmUpdate,
  api: SwarmApi<Reply, unknown>,
  ledger: Ledger,
  first: SwarmSnapshot<Reply>,
  deadline: AbortSignal,
): Promise<Comparison<SwarmSnapshot<Reply>>[] | undefined> {
  const rereads = api.rereads?.();
  if (!rereads) return undefined;
  const currents = new Map([[first.view, first]]);
  const readings: Comparison<SwarmSnapshot<Reply>>[] = [];
  for (const { version, view } of rereads) {
    const entry = holdBase(ledger, update, version, [view])?.entry();
    if (!entry) return undefined;
    // If the object has moved since the first read, the daemon refuses the write whatever is decided here.
    const current = currents.get(view) ?? (await read(update, api, view, deadline));
    currents.set(view, current);
    readings.push({ base: toSnapshot(update, api, { id: update.id, version, entry }, view), current });
  }
  return readings;
}

/**
 * Any update starts a paused rollout again and becomes the rollback target. That is right for a write that brings another
 * task template, such as the fix. A client that only edits a label, and has not seen the failure, would spread it.
 */
async function restartsPausedRollout<Reply>(
  update: SwarmUpdate,
  api: SwarmApi<Reply, unknown>,
  resultingSpec: () => Json | undefined,
  { base, current }: Comparison<SwarmSnapshot<Reply>>,
  deadline: AbortSignal,
): Promise<Objection | undefined> {
  const pausedSinceRead = current.pausedRollout !== undefined && current.pausedRollout !== base.pausedRollout;
  if (!pausedSinceRead || update.rollsBack) return undefined;
  const objection = {
    paths: [api.paths.rolloutState],
    reason: 'its rollout has paused since it was read, and this update would start that rollout again',
  };
  const spec = resultingSpec();
  if (spec === undefined || (await api.keepsTaskTemplate(spec, current.spec, deadline))) return objection;
  // A client that read the service in another view posts back that view's defaults, which do not make a new task
  // template.
  const otherView = api.views.find(({ defaults }) => defaults !== current.view.defaults);
  const other = otherView && (await read(update, api, otherView, deadline));
  if (other && (await api.keepsTaskTemplate(spec, other.spec, deadline))) return objection;
  return undefined;
}
