// GET job and plan under `--nomad-index authored`. Neither waits for a turn, and no side read can make either fail:
// Terraform skips its check when a plan fails.
import type { HttpReply } from '../../../relay/http/message.ts';
import type { Exchange } from '../../../relay/http/route.ts';
import { queryValue } from '../../../relay/http/target.ts';
import { identifyJob } from '../identify-job.ts';
import { isDecodable } from '../job.ts';
import type { NomadContext } from '../context.ts';
import { SideReads } from '../side-reads.ts';
import { forCaller, forUpstream, indexIn, withIndex, withWarning } from '../replies.ts';
import type { Call } from '../routes.ts';
import type { Authorship } from './authorship.ts';
import { keepCounts } from './counts.ts';

export async function showJob(
  nomad: NomadContext,
  authorship: Authorship,
  call: Call,
  { request, context, hangUp }: Exchange,
): Promise<HttpReply> {
  const { frontContext, pools, multiSidecar } = nomad;
  const { template, endless } = call;
  const client = endless ? pools.endless : pools.ordinary;
  const signal = endless ? hangUp : undefined;
  const reply = await client.fetch(forUpstream(request, request.body), { context, template, signal });

  const reads = new SideReads(pools.ordinary, nomad, identifyJob(call, request), context);
  const deadline = AbortSignal.timeout(frontContext.limits.writeTimeoutMs);
  // A 404 means that Nomad garbage-collected the job, or that a purge bypassed the sidecar, so its note can go. On a
  // `stale` read it may only mean that the answering server is behind.
  const isGone = reply.status === 404 && reply.body.toString() === 'job not found';
  if (isGone && queryValue(call.target, 'stale') === undefined) await multiSidecar?.notes.remove(reads, deadline);
  const index = reply.status === 200 ? await authorship.indexFor(indexIn(reply), reads, deadline) : undefined;
  return forCaller(withIndex(reply, index), request);
}

export async function planJob(
  nomad: NomadContext,
  authorship: Authorship,
  call: Call,
  { request, context, reservation }: Exchange,
): Promise<HttpReply> {
  const { frontContext, pools } = nomad;
  const { maxDepth, writeTimeoutMs } = frontContext.limits;
  const send = (body: Buffer): Promise<HttpReply> =>
    pools.ordinary.fetch(forUpstream(request, body), { context, template: call.template });
  if (!isDecodable(request.body, maxDepth)) return forCaller(await send(request.body), request);

  const reads = new SideReads(pools.ordinary, nomad, identifyJob(call, request), context);
  const kept = await keepCounts(request.body, reads, reservation, AbortSignal.timeout(writeTimeoutMs));
  const planned = kept && (await send(kept.body));
  // A plan writes nothing, so one that fails with our counts can be made again without them.
  const reply = planned?.status === 200 ? withWarning(planned, kept?.warning) : await send(request.body);
  const deadline = AbortSignal.timeout(writeTimeoutMs);
  const index = reply.status === 200 ? await authorship.indexFor(indexIn(reply), reads, deadline) : undefined;
  return forCaller(withIndex(reply, index), request);
}
