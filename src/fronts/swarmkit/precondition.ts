// The version in an update request, as the guard needs it: what it depends on, and how to read and merge it.
import type { Context } from '@opentelemetry/api';
import { GetRequest } from '../../generated/swarmkit/control.ts';
import { same } from '../../guard/compare.ts';
import type { Snapshot } from '../../guard/decide.ts';
import type { JsonObject } from '../../guard/json.ts';
import type { Precondition } from '../../guard/write.ts';
import type { GrpcClient } from '../../relay/grpc/client.ts';
import { type GrpcReply, type Metadata, Status } from '../../relay/grpc/message.ts';
import type { SwarmContext } from '../shared/swarm/flags.ts';
import { sideReadMetadata } from '../grpc-write.ts';
import { CONTROL, type Entry } from './kinds.ts';
import { type Memory, PLAIN, type Seen, type View, WITH_DEFAULTS } from './memory.ts';
import { batchKey, rollsBackByItself, vetoedPaths } from './merging.ts';
import type { UpdateRequest } from './request.ts';
import { decodeTree } from './tree.ts';

export interface Control {
  readonly front: SwarmContext;
  readonly client: GrpcClient;
  readonly memory: Memory;
}

export interface Update {
  readonly request: UpdateRequest;
  readonly version: string;
  readonly metadata: Metadata;
  /** The write's span. */
  readonly context: Context;
}

export function precondition({ front, client, memory }: Control, update: Update): Precondition<GrpcReply> {
  const { request, version, metadata, context } = update;
  const { kind, id } = request;
  const isService = kind.name === 'service';
  const decode = (spec: string): JsonObject => decodeTree(kind.codec, kind.shape, Buffer.from(spec, 'base64'));
  const snapshot = (at: string, { spec, previous_spec, job_iteration }: Entry): Snapshot => {
    const pins = {
      ...(request.rollsBack && { previous_spec: previous_spec === undefined ? null : decode(previous_spec) }),
      ...(job_iteration !== undefined && { job_iteration }),
    };
    return { version: at, spec: decode(spec), pinned: Object.keys(pins).length > 0 ? pins : undefined };
  };

  let base = memory.base(kind, id, version);
  let decodedBase: Snapshot | undefined;
  const baseSnapshot = (): Snapshot | undefined => {
    try {
      return (decodedBase ??= base && snapshot(version, base.entry()));
    } catch {
      return undefined;
    }
  };
  let sent: JsonObject | undefined;
  const body = (): JsonObject | undefined => {
    sent ??= request.spec();
    // What a resource's update leaves out stays as it is.
    return sent && kind.name === 'resource' ? { ...(baseSnapshot()?.spec as JsonObject), ...sent } : sent;
  };

  let last: (Seen & { readonly view: View; readonly reply: Buffer }) | undefined;
  const get = async (view: View, signal: AbortSignal): Promise<NonNullable<typeof last>> => {
    const asked = GetRequest.encode({ id, insert_defaults: view === WITH_DEFAULTS }).finish();
    const options = { metadata: sideReadMetadata(metadata), context, signal };
    const reply = await client.read(`${CONTROL}/Get${kind.title}`, asked, options);
    const seen = memory.learn(kind, view, 'read', reply);
    if (!seen) throw new Error(`reading the ${kind.name} gave no object`);
    return (last = { ...seen, view, reply });
  };

  return {
    version,
    shape: kind.shape,
    async read(deadline) {
      base ??= memory.base(kind, id, version);
      const current = await get(base?.view ?? PLAIN, deadline);
      if (!base && current.version !== version) front.ledger.countMiss();
      return { base: baseSnapshot(), current: snapshot(current.version, kind.entry(current.object)) };
    },
    edit: { spec: body, veto: isService ? (was, is) => vetoedPaths(was, is, body()) : undefined },
    // Pull options are part of this API's spec, so a write that brings new ones is never the same.
    async acknowledge(merged, current, deadline) {
      // An option that we do not know may ask for more than a spec.
      if (request.options().length > 0 || !same(merged, current.spec, kind.shape)) return undefined;
      // The replies to a get and to an update are laid out alike, but an update's has no defaults.
      const stored = last?.view === PLAIN ? last : await get(PLAIN, deadline);
      return stored.version === current.version ? { code: Status.OK, details: '', message: stored.reply } : undefined;
    },
    // The members of a batch share one reading, so their bases must be of one view.
    batch:
      front.coalesce && isService && base?.view === PLAIN
        ? { key: batchKey(request, metadata, body()), base: baseSnapshot, allows: (spec) => !rollsBackByItself(spec) }
        : undefined,
  };
}
