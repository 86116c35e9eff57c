// GET job and plan under `--nomad-index authored`. Neither waits for a turn, and no side read can make either fail:
// Terraform skips its check when a plan fails.
import type { HttpReply } from '../../../relay/http/message.ts';
import type { Exchange } from '../../../relay/http/route.ts';
import { queryValue } from '../../../relay/http/target.ts';
import { addressOf } from '../identify-job.ts';
import { isDecodable } from '../job.ts';
import type { Nomad } from '../context.ts';
import { Reader } from '../side-reads.ts';
import { forCaller, forUpstream, indexIn, withIndex, withWarning } from '../replies.ts';
import type { Call } from '../routes.ts';
import type { Authorship } from './authorship.ts';
import { keepCounts } from './counts.ts';

export async function showJob(
  nomad: Nomad,
  authorship: Authorship,
  call: Call,
  { request, context, hangUp }: Exchange,
): Promise<HttpReply> {
  const { front, pools, shared } = nomad;
  const { template, endless } = call;
  const client = endless ? pools.endless : pools.ordinary;
  const signal = endless ? hangUp : undefined;
  const reply = await client.fetch(forUpstream(request, request.body), { context, template, signal });

  const reader = new Reader(pools.ordinary, nomad, addressOf(call, request), context);
  const deadline = AbortSignal.timeout(front.limits.writeTimeoutMs);
  // The job was collected, or purged past the sidecar. A follower may just be behind.
  const isGone = reply.status === 404 && reply.body.toString() === 'job not found';
  if (isGone && queryValue(call.target, 'stale') === undefined) await shared?.notes.remove(reader, deadline);
  const index = reply.status === 200 ? await authorship.indexFor(indexIn(reply), reader, deadline) : undefined;
  return forCaller(withIndex(reply, index), request);
}

export async function planJob(
  nomad: Nomad,
  authorship: Authorship,
  call: Call,
  { request, context, reservation }: Exchange,
): Promise<HttpReply> {
  const { front, pools } = nomad;
  const { maxDepth, writeTimeoutMs } = front.limits;
  const send = (body: Buffer): Promise<HttpReply> =>
    pools.ordinary.fetch(forUpstream(request, body), { context, template: call.template });
  if (!isDecodable(request.body, maxDepth)) return forCaller(await send(request.body), request);

  const reader = new Reader(pools.ordinary, nomad, addressOf(call, request), context);
  const kept = await keepCounts(request.body, reader, reservation, AbortSignal.timeout(writeTimeoutMs));
  const planned = kept && (await send(kept.body));
  // A plan writes nothing, so one that fails with our counts can be made again without them.
  const reply = planned?.status === 200 ? withWarning(planned, kept?.warning) : await send(request.body);
  const deadline = AbortSignal.timeout(writeTimeoutMs);
  const index = reply.status === 200 ? await authorship.indexFor(indexIn(reply), reader, deadline) : undefined;
  return forCaller(withIndex(reply, index), request);
}
