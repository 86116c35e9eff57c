// The versioned objects of the Control API, and what the ledger keeps of each.
import { ServiceSpec } from '../../generated/swarmkit/service.ts';
import {
  ClusterSpec,
  ConfigSpec,
  NodeSpec,
  ResourceSpec,
  SecretSpec,
  VolumeSpec,
} from '../../generated/swarmkit/specs.ts';
import type { JsonObject } from '../../guard/json.ts';
import type { Shape } from '../../guard/shape.ts';
import { NO_BYTES } from '../../relay/sockets.ts';
import type { SwarmKind } from '../swarm.ts';
import { CLUSTER, LABELLED, RESOURCE, SERVICE, VOLUME } from './shapes.ts';
import type { Codec } from './tree.ts';
import { encodeField, type Field, fields, message, StrictReader } from './wire.ts';

export const CONTROL = 'docker.swarmkit.v1.Control';
export const WATCH = 'docker.swarmkit.v1.Watch/Watch';

export interface Kind {
  readonly name: SwarmKind;
  /** As in the names of its methods. */
  readonly title: string;
  /** Its field in the object of a watch event. */
  readonly watchField: number;
  readonly codec: Codec;
  readonly shape: Shape;
  /** Given the fields of an object. Payloads and keys are left out: a watch shows them, and a read does not. */
  entry(object: readonly Field[]): Entry;
}

/** Messages in base64, decoded only when a write is refused as stale. */
export interface Entry extends JsonObject {
  spec: string;
  previous_spec?: string;
  job_iteration?: string;
}

const base64 = (bytes: Uint8Array): string => Buffer.from(bytes).toString('base64');
const specOf = (object: readonly Field[]): Buffer => message(object, 3) ?? NO_BYTES;
const plain = (object: readonly Field[]): Entry => ({ spec: base64(specOf(object)) });

/** An update cannot change the data. */
function withoutData(codec: Codec): Kind['entry'] {
  return (object) => {
    const spec = codec.decode(new StrictReader(specOf(object)));
    return { spec: base64(codec.encode({ ...spec, data: undefined }).finish()) };
  };
}

function serviceEntry(object: readonly Field[]): Entry {
  const [previous, job] = [message(object, 6), message(object, 12)];
  const iteration = job && (message(fields(job), 1) ?? NO_BYTES);
  return {
    ...plain(object),
    previous_spec: previous && base64(previous),
    job_iteration: iteration && base64(iteration),
  };
}

function clusterEntry(object: readonly Field[]): Entry {
  const spec = ClusterSpec.decode(new StrictReader(specOf(object)));
  const ca_config = { ...spec.ca_config, signing_ca_cert: undefined, signing_ca_key: undefined };
  return { spec: base64(ClusterSpec.encode({ ...spec, ca_config }).finish()) };
}

function resourceEntry(object: readonly Field[]): Entry {
  return { spec: base64(Buffer.concat([encodeField(3, message(object, 3)), encodeField(4, message(object, 5))])) };
}

function kind(name: SwarmKind, watchField: number, codec: Codec, shape: Shape, entry: Kind['entry'] = plain): Kind {
  return { name, title: name.replace(/^./, (first) => first.toUpperCase()), watchField, codec, shape, entry };
}

export const KINDS: Readonly<Record<SwarmKind, Kind>> = {
  node: kind('node', 1, NodeSpec, LABELLED),
  service: kind('service', 2, ServiceSpec, SERVICE, serviceEntry),
  cluster: kind('cluster', 5, ClusterSpec, CLUSTER, clusterEntry),
  secret: kind('secret', 6, SecretSpec, LABELLED, withoutData(SecretSpec)),
  resource: kind('resource', 7, ResourceSpec, RESOURCE, resourceEntry),
  config: kind('config', 9, ConfigSpec, LABELLED, withoutData(ConfigSpec)),
  volume: kind('volume', 10, VolumeSpec, VOLUME),
};
