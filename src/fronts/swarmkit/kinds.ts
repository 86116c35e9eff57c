// The versioned objects of the Control API, and what the ledger keeps of each.
import {
  ObjectEnvelope,
  ResourceEnvelope,
  ResourceUpdateEnvelope,
  ServiceEnvelope,
  ServiceEnvelope_UpdateStatus_State as RolloutState,
} from '../../generated/swarmkit/envelopes.ts';
import { ServiceSpec } from '../../generated/swarmkit/service.ts';
import {
  ClusterSpec,
  ConfigSpec,
  NodeSpec,
  ResourceSpec,
  SecretSpec,
  VolumeSpec,
} from '../../generated/swarmkit/specs.ts';
import type { Json, JsonObject } from '../../json/value.ts';
import type { Shape } from '../../spec/shape.ts';
import { NO_BYTES } from '../../relay/sockets.ts';
import type { LedgerEntry, SwarmKind } from '../shared/swarm/objects.ts';
import { CLUSTER, LABELLED, RESOURCE, SERVICE, VOLUME } from './shapes.ts';
import { type Codec, decodeTree } from './spec-codec.ts';
import { StrictReader } from './wire.ts';

export const CONTROL = 'docker.swarmkit.v1.Control';
export const WATCH = 'docker.swarmkit.v1.Watch/Watch';

export interface Kind {
  readonly name: SwarmKind;
  /** As in the names of its methods. */
  readonly title: string;
  readonly codec: Codec;
  readonly shape: Shape;
  /** Specs are messages in base64. Payloads and keys are left out: a watch shows them, and a read does not. */
  entry(object: Uint8Array): LedgerEntry;
}

/** Turns a spec in a ledger entry into the tree that is compared. */
export function decodeSpec({ codec, shape }: Kind, spec: Json): JsonObject {
  return decodeTree(codec, shape, Buffer.from(spec as string, 'base64'));
}

function base64(bytes: Uint8Array = NO_BYTES): string {
  return Buffer.from(bytes).toString('base64');
}

function specOf(object: Uint8Array): Uint8Array {
  return ObjectEnvelope.decode(object).spec ?? NO_BYTES;
}

function plainEntry(object: Uint8Array): LedgerEntry {
  return { Spec: base64(specOf(object)) };
}

/** An update cannot change the data of a secret or a config. */
function entryWithoutData(codec: Codec): Kind['entry'] {
  return (object) => {
    const spec = codec.decode(new StrictReader(specOf(object)));
    return { Spec: base64(codec.encode({ ...spec, data: undefined }).finish()) };
  };
}

function serviceEntry(object: Uint8Array): LedgerEntry {
  const { spec, previous_spec, job_status, update_status } = ServiceEnvelope.decode(object);
  const { state, started_at } = update_status ?? {};
  const paused = state === RolloutState.PAUSED || state === RolloutState.ROLLBACK_PAUSED;
  const running = state === RolloutState.UPDATING || state === RolloutState.ROLLBACK_STARTED;
  return {
    Spec: base64(spec),
    PreviousSpec: previous_spec && base64(previous_spec),
    JobIteration: job_status && base64(job_status.job_iteration),
    PausedRollout: paused ? [state, started_at?.seconds, started_at?.nanos].join(' ') : undefined,
    Rollout: update_status && (running ? 'running' : 'stopped'),
  };
}

function clusterEntry(object: Uint8Array): LedgerEntry {
  const spec = ClusterSpec.decode(new StrictReader(specOf(object)));
  const ca_config = { ...spec.ca_config, signing_ca_cert: undefined, signing_ca_key: undefined };
  return { Spec: base64(ClusterSpec.encode({ ...spec, ca_config }).finish()) };
}

function resourceEntry(object: Uint8Array): LedgerEntry {
  const { annotations, payload } = ResourceEnvelope.decode(object);
  return { Spec: base64(ResourceUpdateEnvelope.encode({ annotations, payload }).finish()) };
}

export const KINDS: Readonly<Record<SwarmKind, Kind>> = {
  node: { name: 'node', title: 'Node', codec: NodeSpec, shape: LABELLED, entry: plainEntry },
  service: { name: 'service', title: 'Service', codec: ServiceSpec, shape: SERVICE, entry: serviceEntry },
  cluster: { name: 'cluster', title: 'Cluster', codec: ClusterSpec, shape: CLUSTER, entry: clusterEntry },
  secret: { name: 'secret', title: 'Secret', codec: SecretSpec, shape: LABELLED, entry: entryWithoutData(SecretSpec) },
  resource: { name: 'resource', title: 'Resource', codec: ResourceSpec, shape: RESOURCE, entry: resourceEntry },
  config: { name: 'config', title: 'Config', codec: ConfigSpec, shape: LABELLED, entry: entryWithoutData(ConfigSpec) },
  volume: { name: 'volume', title: 'Volume', codec: VolumeSpec, shape: VOLUME, entry: plainEntry },
};
