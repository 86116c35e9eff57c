// One versioned write of the Control API, taken through the guard.
import type { Context } from '@opentelemetry/api';
import { GetRequest } from '../../generated/swarmkit/control.ts';
import type { Snapshot } from '../../guard/decide.ts';
import type { JsonObject } from '../../json/value.ts';
import { type GrpcReply, Status } from '../../relay/grpc/message.ts';
import type { GrpcExchange } from '../../relay/grpc/route.ts';
import { same } from '../../spec/compare.ts';
import { guardedReply, requestKeep, requestPolicy, sideReadMetadata } from '../shared/grpc-write.ts';
import type { SwarmApi } from '../shared/swarm/api.ts';
import { SPELLING, SWARM_FIELDS, swarmKeep } from '../shared/swarm/keep.ts';
import { swarmObject } from '../shared/swarm/objects.ts';
import { swarmPolicy, swarmPrecondition } from '../shared/swarm/precondition.ts';
import { type Control, PLAIN, WITH_DEFAULTS } from './bases.ts';
import { CONTROL, decodeSpec, type Kind } from './kinds.ts';
import { batchKey, keepsTaskTemplate, rollsBackOnFailure, vetoedPaths } from './merge-rules.ts';
import { describeUpdate } from './records.ts';
import { classify } from './replies.ts';
import { UpdateRequest } from './request.ts';

const PATHS = { previousSpec: 'previous_spec', jobIteration: 'job_iteration', rolloutState: 'update_status.state' };

interface Rewritten {
  readonly message: Uint8Array;
  readonly merged: boolean;
}

export async function writeObject(control: Control, kind: Kind, exchange: GrpcExchange): Promise<GrpcReply> {
  const { sidecar, bases } = control;
  const { metadata, hangUp } = exchange;
  const request = new UpdateRequest(kind, exchange.message, sidecar.limits.maxDepth);
  const { id, version, rollsBack } = request;
  const policy = swarmPolicy(requestPolicy(metadata, sidecar.policy), request.rotates);
  const keep = swarmKeep(requestKeep(metadata, sidecar.keep, SWARM_FIELDS), kind, SPELLING.control);
  const object = swarmObject(kind.name, id);
  const record = sidecar.writes.begin({ front: 'swarmkit', object, policy, version }, exchange.context);
  record.describeWith(describeUpdate(control, request));
  const { context } = record;
  const update =
    version === undefined ? undefined : { kind: kind.name, id, version, rollsBack, usesPreviousSpec: rollsBack };
  const precondition =
    update && swarmPrecondition(update, { ...controlApi(control, request, exchange, context), keep }, sidecar.ledger);
  return guardedReply<Rewritten>(sidecar.guard, {
    object,
    policy,
    hangUp,
    observer: record,
    precondition,
    async send(signal, rewritten) {
      const coalesced = precondition?.batch !== undefined && rewritten?.merged;
      return classify(kind, await exchange.send({ context, signal, coalesced, message: rewritten?.message }), bases);
    },
  });
}

function controlApi(
  { sidecar, client, bases }: Control,
  request: UpdateRequest,
  exchange: GrpcExchange,
  context: Context,
): SwarmApi<GrpcReply, Rewritten> {
  const { kind, id } = request;
  const { metadata } = exchange;
  const isService = kind.name === 'service';
  const read: SwarmApi<GrpcReply, Rewritten>['read'] = async (view, signal) => {
    const asked = GetRequest.encode({ id, insert_defaults: view.defaults }).finish();
    const options = { metadata: sideReadMetadata(metadata), context, signal };
    const message = await client.read(`${CONTROL}/Get${kind.title}`, asked, options);
    const recorded = bases.record(kind, view, 'read', message);
    if (!recorded) throw new Error(`reading the ${kind.name} gave no object`);
    const reply = { code: Status.OK, details: '', message };
    return { id, version: recorded.version, entry: kind.entry(recorded.object), reply };
  };
  const sentSpec = (base: Snapshot): JsonObject | undefined => {
    const sent = request.spec();
    // SwarmKit keeps a resource's annotations or payload if an update leaves them out.
    return sent && kind.name === 'resource' ? { ...(base.spec as JsonObject), ...sent } : sent;
  };

  return {
    shape: kind.shape,
    views: [PLAIN, WITH_DEFAULTS],
    paths: PATHS,
    decode: (spec) => decodeSpec(kind, spec),
    read,
    edit: {
      spec: sentSpec,
      veto: isService ? (base, current) => vetoedPaths(base.spec, current.spec, request.spec()) : undefined,
    },
    keepsTaskTemplate: async (spec, current) => keepsTaskTemplate(spec, current),
    // Registry credentials are part of this API's spec, so a write that brings new ones is never a duplicate.
    async acknowledge(merged, current, deadline) {
      // A request with an option that we do not know may do more than store a spec, so it is always sent.
      if (request.options().length > 0 || !same(merged, current.spec, kind.shape)) return undefined;
      // A get's reply has the same fields as an update's and can stand in for it, if it was read without defaults.
      const stored = current.view === PLAIN ? current : await read(PLAIN, deadline);
      return stored.version === current.version ? stored.reply : undefined;
    },
    rewrite: (version, merged) => ({ message: request.rewrite(version, merged), merged: merged !== undefined }),
    options: sidecar,
    send: async (signal, { message }) => classify(kind, await exchange.send({ context, signal, message }), bases),
    batch: sidecar.coalesce && isService ? { key: batchKey(request, metadata), rollsBackOnFailure } : undefined,
  };
}
