// One versioned write of the Engine API: finds out which object it means, and takes it through the guard.
import { withNetworkIds } from '../../clusters/swarm/duplicate.ts';
import { classify } from '../../clusters/swarm/answers.ts';
import type { Write } from '../../guard/contract.ts';
import type { Policy } from '../../guard/decide.ts';
import { stringifyJson } from '../../json/value.ts';
import { type HttpReply, withoutHeaders } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { isTrue, queryValue, withQueryValue } from '../../relay/http/target.ts';
import { checkNesting, guardedReply, requestKeep, requestPolicy, writeHeaders } from '../shared/http-write.ts';
import type { SwarmApi, SwarmUpdate } from '../shared/swarm/api.ts';
import { changesRegistry, SPELLING, SWARM_FIELDS, swarmKeep } from '../shared/swarm/keep.ts';
import { swarmObject } from '../shared/swarm/objects.ts';
import { swarmPolicy, swarmPrecondition } from '../shared/swarm/precondition.ts';
import { type Engine, PLAIN, VIEWS } from './bases.ts';
import type { Kind } from './kinds.ts';
import { acknowledgeDuplicate, batchKey, keepsTaskTemplate, rollsBackOnFailure, vetoedPaths } from './merge-rules.ts';
import { describeUpdate } from './records.ts';
import { explain } from './replies.ts';
import { rereadsSpecs } from './rereads.ts';
import type { Call } from './routes.ts';
import { SentSpec } from './sent-spec.ts';
import { serviceWrite, SideReads } from './side-reads.ts';

const ROTATIONS = ['rotateWorkerToken', 'rotateManagerToken', 'rotateManagerUnlockKey'];
const CREDENTIALS: ReadonlySet<string> = new Set(['x-registry-auth']);
const PATHS = { previousSpec: 'PreviousSpec', jobIteration: 'JobIteration', rolloutState: 'UpdateStatus.State' };

type Rewritten = Omit<Exchange['request'], 'method'>;
type Send = Write<HttpReply, Rewritten>['send'];

export async function writeObject(engine: Engine, call: Call, kind: Kind, exchange: Exchange): Promise<HttpReply> {
  const { sidecar, client, bases } = engine;
  const { request, hangUp } = exchange;
  checkNesting(request.body, sidecar.limits.maxDepth);
  const rotates = kind.name === 'cluster' && ROTATIONS.some((name) => isTrue(queryValue(call.target, name)));
  const policy = swarmPolicy(requestPolicy(request.headers, sidecar.policy), rotates);
  const keep = swarmKeep(requestKeep(request.headers, sidecar.keep, SWARM_FIELDS), kind, SPELLING.engine);
  const version = versionIn(call);
  const recordedId = version === undefined ? undefined : bases.idOf(kind, call.ref, version);
  const id = recordedId || (await resolveName(engine, call, kind, exchange));

  const object = swarmObject(kind.name, id);
  const record = sidecar.writes.begin({ front: 'docker', object, policy, version }, exchange.context);
  const { context } = record;
  const reads = new SideReads(engine, { call, kind, request, context });
  const update = version === undefined ? undefined : updateIn(call, kind, id, version);
  const sent = new SentSpec(reads);
  record.describeWith(describeUpdate(engine, id, update, sent, reads));
  const send: Send = async (signal, { target, headers, body } = request) => {
    const message = { method: request.method, target, headers: writeHeaders(headers), body };
    const options = { context, template: call.template, resendCount: record.resendCount, signal };
    return classify(await client.fetch(message, options));
  };
  const write: Write<HttpReply, Rewritten> = {
    object,
    policy,
    hangUp,
    observer: record,
    precondition:
      update &&
      swarmPrecondition(update, { keep, ...engineApi(engine, update, policy, sent, reads, send) }, sidecar.ledger),
    describe: (rewritten) =>
      kind.name === 'service' ? serviceWrite(call, { ...request, ...rewritten }, context) : undefined,
    send,
  };
  return guardedReply(sidecar.guard, write, explain);
}

/**
 * The version in the query, without leading zeros. Daemons differ on what a semicolon in a query means, so a write
 * that has one counts as unversioned: it takes its turn, and is sent only as it came.
 */
function versionIn({ target }: Call): string | undefined {
  const text = target.rawQuery.includes(';') ? undefined : queryValue(target, 'version');
  return text !== undefined && /^0*\d{1,20}$/.test(text) ? text.replace(/^0+(?=\d)/, '') : undefined;
}

/**
 * Writes by name and by id must wait in the same queue. If the name cannot be resolved, the write goes ahead under
 * that name and gets the daemon's own error.
 */
async function resolveName(engine: Engine, call: Call, kind: Kind, { request, context }: Exchange): Promise<string> {
  const reads = new SideReads(engine, { call, kind, request, context });
  const deadline = AbortSignal.timeout(engine.sidecar.limits.writeTimeoutMs);
  const found = await reads.current(PLAIN, deadline).catch(() => undefined);
  return found?.id ?? call.ref;
}

function updateIn({ target }: Call, kind: Kind, id: string, version: string): SwarmUpdate {
  const isService = kind.name === 'service';
  const rollsBack = isService && !['', 'none'].includes(queryValue(target, 'rollback') ?? '');
  const usesPreviousSpec = rollsBack || (isService && queryValue(target, 'registryAuthFrom') === 'previous-spec');
  return { kind: kind.name, id, version, rollsBack, usesPreviousSpec };
}

function engineApi(
  { sidecar, bases }: Engine,
  { id, version }: SwarmUpdate,
  policy: Policy,
  sent: SentSpec,
  reads: SideReads,
  send: Send,
): Omit<SwarmApi<HttpReply, Rewritten>, 'keep'> {
  const { call, kind, request } = reads.write;
  const isService = kind.name === 'service';
  return {
    shape: kind.shape,
    views: VIEWS,
    paths: PATHS,
    decode: (spec) => spec,
    flush: () => bases.flush(),
    read: (view, deadline) => reads.current(view, deadline),
    rereads: isService && rereadsSpecs(request.headers) ? () => bases.rereads.since(id, version) : undefined,
    beforeMerge: policy === 'merge' ? (base, deadline) => sent.resolveNetworks(base, deadline) : undefined,
    edit: {
      spec: () => sent.get(),
      veto: isService ? (base, current) => vetoedPaths(call, request, base.spec, current.spec) : undefined,
    },
    keepsTaskTemplate: (spec, current, deadline) => keepsTaskTemplate(spec, current, reads, deadline),
    acknowledge: (merged, current, deadline) => acknowledgeDuplicate(merged, current, reads, deadline),
    rewrite: (current, merged) => ({
      target: withQueryValue(call.target, 'version', current),
      headers:
        merged !== undefined && changesRegistry(sent.get(), merged, SPELLING.engine)
          ? withoutHeaders(request.headers, CREDENTIALS)
          : request.headers,
      body: merged === undefined ? request.body : Buffer.from(stringifyJson(merged)),
    }),
    options: sidecar,
    send,
    withNetworkIds: (spec, stored, deadline) => withNetworkIds(spec, stored, (name) => reads.networkId(name, deadline)),
    batch: sidecar.coalesce ? { key: batchKey(call, request), rollsBackOnFailure } : undefined,
  };
}
