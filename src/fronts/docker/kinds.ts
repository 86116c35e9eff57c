// The versioned objects of the Engine API, and what the ledger keeps of each.
import { field, isObject, type Json, type JsonObject, stringifyJson } from '../../json/value.ts';
import type { Shape } from '../../spec/shape.ts';
import type { ObjectVersion } from '../shared/swarm/api.ts';
import type { LedgerEntry, SwarmKind } from '../shared/swarm/objects.ts';
import { LABELLED, SERVICE, SWARM, VOLUME } from '../../clusters/swarm/shapes.ts';

export interface Kind {
  readonly name: SwarmKind;
  /** The route that reads one object. */
  readonly template: string;
  readonly shape: Shape;
  /** `Spec` is in the form that an update posts. Tokens and payloads are left out. */
  entry(object: JsonObject): LedgerEntry;
}

function labelled(name: SwarmKind, template: string): Kind {
  // Swarm does not let an update change a secret's or a config's Data, so the ledger does not keep it.
  const entry = ({ Spec }: JsonObject): LedgerEntry => ({ Spec: isObject(Spec) ? { ...Spec, Data: undefined } : null });
  return { name, template, shape: LABELLED, entry };
}

function pausedRollout(status: Json | undefined): string | undefined {
  const state = field(status, 'State');
  if (state !== 'paused' && state !== 'rollback_paused') return undefined;
  return stringifyJson([state, field(status, 'StartedAt') ?? null]);
}

function rollout(state: Json | undefined): LedgerEntry['Rollout'] {
  if (!state) return undefined;
  return state === 'updating' || state === 'rollback_started' ? 'running' : 'stopped';
}

export const KINDS = {
  service: {
    name: 'service',
    template: '/services/{id}',
    shape: SERVICE,
    entry: ({ Spec = null, PreviousSpec, JobStatus, UpdateStatus }) => ({
      Spec,
      PreviousSpec,
      JobIteration: field(JobStatus, 'JobIteration'),
      PausedRollout: pausedRollout(UpdateStatus),
      Rollout: rollout(field(UpdateStatus, 'State')),
    }),
  },
  node: labelled('node', '/nodes/{id}'),
  secret: labelled('secret', '/secrets/{id}'),
  config: labelled('config', '/configs/{id}'),
  cluster: { name: 'cluster', template: '/swarm', shape: SWARM, entry: ({ Spec = null }) => ({ Spec }) },
  volume: { name: 'volume', template: '/volumes/{name}', shape: VOLUME, entry: ({ Spec }) => ({ Spec: { Spec } }) },
} as const satisfies Record<string, Kind>;

/** Undefined if the object has no id or no version. */
export function versionOf(kind: Kind, object: JsonObject): ObjectVersion | undefined {
  const index = field(object, 'Version', 'Index');
  if (typeof object.ID !== 'string' || (typeof index !== 'number' && typeof index !== 'bigint')) return undefined;
  return { id: object.ID, version: String(index), entry: kind.entry(object) };
}

/** The versioned objects in one outermost object of a reply. Most are that object itself. */
export function versionedObjects(kind: Kind, document: Json): JsonObject[] {
  let found: (Json | undefined)[] = [document];
  if (kind.name === 'cluster') found = [field(document, 'Swarm', 'Cluster') ?? document];
  if (kind.name === 'volume') {
    const listed = field(document, 'Volumes');
    found = (Array.isArray(listed) ? listed : [document]).map((volume) => field(volume, 'ClusterVolume'));
  }
  return found.filter(isObject);
}
