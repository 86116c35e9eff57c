// What the SwarmKit front says about each write in its record, and about what its follower sees.
import { type Named, namedIn, updateVerb } from '../../clusters/swarm/names.ts';
import { ObjectEnvelope, ObjectsEnvelope, ServiceEnvelope, WatchEnvelope } from '../../generated/swarmkit/envelopes.ts';
import { NotSent, type Sent } from '../../guard/contract.ts';
import { field, type Json, type JsonObject } from '../../json/value.ts';
import { GrpcError, type GrpcReply, Status } from '../../relay/grpc/message.ts';
import type { GrpcExchange } from '../../relay/grpc/route.ts';
import { editedPaths } from '../../spec/edited-paths.ts';
import { type Describe, inEffect, MAX_DESCRIBED_BYTES } from '../../telemetry/description.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import { holdBase, swarmObject } from '../shared/swarm/objects.ts';
import type { ExternalChangeDetector } from '../shared/swarm/sightings.ts';
import { type Bases, type Control, PLAIN, WITH_DEFAULTS } from './bases.ts';
import { decodeSpec, type Kind, KINDS } from './kinds.ts';
import { classify } from './replies.ts';
import type { UpdateRequest } from './request.ts';
import { fields, repeated } from './wire.ts';

const ACTION = { create: 1, remove: 4 };
/** By their numbers in SwarmKit's UpdateStatus. */
const UPDATE_STATES = [
  '',
  'updating',
  'paused',
  'completed',
  'rollback_started',
  'rollback_paused',
  'rollback_completed',
];

export function describeUpdate({ sidecar }: Control, request: UpdateRequest): Describe {
  const { kind, id, version, rollsBack } = request;
  return (ending) => {
    const sent = request.spec();
    const views = [PLAIN, WITH_DEFAULTS];
    const bases = version
      ? views.flatMap((view) => holdBase(sidecar.ledger, { kind: kind.name, id }, version, [view])?.entry() ?? [])
      : [];
    const edits = bases.flatMap(({ Spec, PreviousSpec }) => {
      const before = decodeSpec(kind, Spec);
      const after = rollsBack ? PreviousSpec && decodeSpec(kind, PreviousSpec) : sent && asKept(kind, sent, before);
      return after ? [inEffect(editedPaths(before, after, kind.shape), ending)] : [];
    });
    // A version that was read in both views differs least from the request in the view that this client used.
    const [changed] = edits.sort((a, b) => a.length - b.length);
    return { ...named(sent), changed, verb: updateVerb(changed, rollsBack) };
  };
}

/** Sends a create or a removal once, as it came, and records it. */
export async function sendRecorded(
  { sidecar, bases }: Control,
  kind: Kind,
  verb: 'create' | 'remove',
  exchange: GrpcExchange,
): Promise<GrpcReply> {
  const subject = firstField(exchange.message, sidecar.limits.maxDepth);
  const id = verb === 'remove' ? (subject?.toString() ?? '') : '';
  const record = sidecar.writes.begin(
    { front: 'swarmkit', object: swarmObject(kind.name, id), verb },
    exchange.context,
  );
  let created: ReturnType<Bases['record']>;
  const send = async (): Promise<Sent<GrpcReply>> => {
    const reply = await exchange.send({ context: record.context, signal: exchange.hangUp });
    if (verb === 'create' && reply.message) created = bases.record(kind, PLAIN, 'read', reply.message);
    return { status: classify(kind, { ...reply, message: undefined }, bases).status, reply };
  };
  record.describeWith(() => {
    if (verb === 'remove') return { ...bases.names.find(kind.name, id), id };
    // Only what SwarmKit has accepted is decoded, since the request has not been checked against any limit.
    if (!created) return {};
    const object = named(decodeSpec(kind, kind.entry(created.object).Spec));
    bases.names.note(kind.name, created.id, object);
    return { ...object, id: created.id };
  });
  const sent = await sidecar.guard.sendAtOnce({ cluster: 'swarm' }, record, send).catch((error: unknown) => {
    throw error instanceof NotSent ? new GrpcError(Status.UNAVAILABLE, error.message) : error;
  });
  return sent.reply;
}

/** Takes one message of the follower's watch. */
export function sightEvents(sightings: ExternalChangeDetector, bases: Bases, message: Uint8Array): void {
  for (const { action, object: { service, node } = {} } of WatchEnvelope.decode(message).events ?? []) {
    const serviceId = service && ObjectEnvelope.decode(service).id;
    if (serviceId && action === ACTION.create) sightings.created(serviceId);
    if (serviceId && action === ACTION.remove) sightings.removed(serviceId);
    else if (service) sight(sightings, bases, KINDS.service, service);
    else if (node) sight(sightings, bases, KINDS.node, node);
  }
}

export function sightList(sightings: ExternalChangeDetector, bases: Bases, kind: Kind, list: Uint8Array): void {
  for (const object of ObjectsEnvelope.decode(list).objects ?? []) sight(sightings, bases, kind, object);
}

function sight(sightings: ExternalChangeDetector, bases: Bases, kind: Kind, object: Uint8Array): void {
  const { id = '', meta } = ObjectEnvelope.decode(object);
  const entry = kind.entry(object);
  const names = named(decodeSpec(kind, entry.Spec));
  const { state = 0, started_at } = (kind.name === 'service' && ServiceEnvelope.decode(object).update_status) || {};
  const startedAtMs = Number(started_at?.seconds) * 1000 + Math.floor((started_at?.nanos ?? 0) / 1e6);
  bases.names.note(kind.name, id, names);
  sightings.onObject({
    ...names,
    kind: kind.name,
    id,
    version: String(meta?.version?.index),
    entry,
    shape: kind.shape,
    decode: (spec) => decodeSpec(kind, spec),
    update: started_at && { state: UPDATE_STATES[state] ?? '', startedAtMs, isAutomatic: false },
  });
}

/** The ledger leaves out a secret's or a config's data, and SwarmKit keeps what a resource's update leaves out. */
function asKept({ name }: Kind, sent: JsonObject, before: JsonObject): Json {
  return name === 'resource' ? { ...before, ...sent } : { ...sent, data: undefined };
}

function named(spec: Json | undefined): Named {
  return namedIn(field(spec, 'annotations'));
}

/** A removal's first field is the object's id. */
function firstField(message: Buffer, maxDepth: number): Buffer | undefined {
  if (message.length > MAX_DESCRIBED_BYTES) return undefined;
  return unlessThrown(() => repeated(fields(message, { maxDepth, maxFields: 16 }), 1).at(-1));
}
