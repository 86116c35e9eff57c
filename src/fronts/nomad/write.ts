// One write of a job: finds out which job it means, and takes it through the guard.
import type { Sent, Write } from '../../guard/contract.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { isTrue, queryValue } from '../../relay/http/target.ts';
import type { WriteRecord } from '../../telemetry/writes.ts';
import { checkNesting, guardedReply, requestPolicy } from '../shared/http-write.ts';
import { type Address, addressOf } from './identify-job.ts';
import { keepCounts } from './authored/counts.ts';
import { indexAfterRegister } from './no-op.ts';
import type { Nomad } from './context.ts';
import { precondition, type Rewritten } from './precondition.ts';
import { Reader } from './side-reads.ts';
import { explain, forCaller, forUpstream, withIndex, withWarning } from './replies.ts';
import type { Call } from './routes.ts';
import { HOLD_AFTER_LOST_REPLY_MS } from './sends.ts';
import { pick } from '../../json/in-place.ts';
import { withSource } from './source.ts';

export async function writeJob(nomad: Nomad, call: Call, exchange: Exchange): Promise<HttpReply> {
  const { front, pools, shared } = nomad;
  const { request, hangUp } = exchange;
  checkNesting(request.body, front.limits.maxDepth);
  const policy = requestPolicy(request.headers, front.policy);
  const { address, kind } = await resolve(nomad, call, exchange);
  const object = await nomad.regions.object(new Reader(pools.writes, nomad, address, exchange.context), kind);

  const { job, index } = address;
  const record = front.writes.begin({ front: 'nomad', object, policy, version: index }, exchange.context);
  if (object.cluster !== 'nomad') record.note('region', job.region);
  const reader = new Reader(pools.writes, nomad, address, record.context);
  const write: Write<HttpReply, Rewritten> = {
    object,
    // Under `strict` too an authored index is mapped, since clients see no other. The precondition allows no more.
    policy: policy === 'strict' && nomad.authorship ? 'spec' : policy,
    hangUp,
    observer: record,
    holdAfterLostReplyMs: HOLD_AFTER_LOST_REPLY_MS,
    untilAnswering: () => nomad.sends.untilAnswering(address, request.body.length),
    precondition: index === undefined ? undefined : precondition(nomad, { call, exchange, index, policy, reader }),
    // A body that names no job is about to be refused.
    lock:
      shared && job.id !== '' ? (deadline) => shared.locks.acquire(job, record.context, hangUp, deadline) : undefined,
    send: (deadline, rewrite) => send(nomad, { call, exchange, address, reader, record }, deadline, rewrite),
  };
  return forCaller(await guardedReply(front.guard, write, explain), request);
}

/** A caller that may not read its deployment takes a turn on that, and not on the job. */
async function resolve(nomad: Nomad, call: Call, exchange: Exchange): Promise<{ address: Address; kind: string }> {
  const address = addressOf(call, exchange.request);
  if (call.role !== 'deployment') return { address, kind: 'job' };
  const reader = new Reader(nomad.pools.writes, nomad, address, exchange.context);
  const job = await reader.deployedJob(AbortSignal.timeout(nomad.front.limits.writeTimeoutMs)).catch(() => undefined);
  return job ? { address: { ...address, job }, kind: 'job' } : { address, kind: 'deployment' };
}

interface Sending {
  readonly call: Call;
  readonly exchange: Exchange;
  readonly address: Address;
  readonly reader: Reader;
  readonly record: WriteRecord;
}

async function send(
  nomad: Nomad,
  { call, exchange, address, reader, record }: Sending,
  signal: AbortSignal,
  rewrite: Rewritten | undefined,
): Promise<Sent<HttpReply>> {
  const { pools, sends, lostEdits, authorship, shared } = nomad;
  const { role, template } = call;
  const { request, reservation } = exchange;
  const { context, resendCount } = record;
  const authored = role === 'register' ? authorship : undefined;
  const asked = rewrite?.body ?? request.body;
  const kept = authored && (await keepCounts(asked, reader, reservation, signal));
  const body = kept || rewrite ? withSource(kept?.body ?? asked, { isMerged: rewrite?.isMerged ?? false }) : asked;
  const message = forUpstream(request, body);
  const sentAt = performance.now();
  const sent = await sends.send(address.job, message, { context, template, resendCount }, signal);
  if (sent.status !== 'applied') return sent;

  const enforced = rewrite?.index ?? address.index;
  // A scale without a count writes no version.
  const isScale = role === 'scale' && pick(request.body, 'count').count !== undefined;
  if (sent.version !== undefined && (isScale || role === 'register' || role === 'revert')) {
    const later = new Reader(pools.ordinary, nomad, address);
    lostEdits.watch({ index: sent.version, enforced, isScale }, performance.now() - sentAt, later);
  }

  if (role === 'stop' && isTrue(queryValue(call.target, 'purge'))) await shared?.notes.remove(reader, signal);
  if (role !== 'register' && role !== 'revert') return sent;
  if (kept) record.note('kept_counts', kept.groups);
  const version = await indexAfterRegister(sent.reply, enforced, reader, signal);
  const shown = (await authored?.indexFor(version, reader, signal)) ?? version;
  return { ...sent, version, reply: withWarning(withIndex(sent.reply, shown), kept?.warning) };
}
