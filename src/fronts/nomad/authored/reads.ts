// GET job under `authored`, and plan under that or `--keep`. Neither waits for a turn, and no side read can make either fail:
// Terraform skips its check when a plan fails.
import type { Context } from '@opentelemetry/api';
import type { JobRequest } from '../../../clusters/nomad/api.ts';
import { isDecodable } from '../../../clusters/nomad/job.ts';
import { header, HttpError, type HttpReply, type RawHeaders } from '../../../relay/http/message.ts';
import type { Exchange } from '../../../relay/http/route.ts';
import { queryValue } from '../../../relay/http/target.ts';
import { keptNote } from '../../../spec/paths.ts';
import { requestKeep } from '../../shared/http-write.ts';
import type { NomadContext } from '../context.ts';
import { JOB_FIELDS } from '../fields.ts';
import { identifyJob } from '../identify-job.ts';
import { jobSelectors, keepInBody } from '../keep.ts';
import { forCaller, forUpstream, INDEX_HEADER, indexIn, isOutage, withIndex, withWarning } from '../replies.ts';
import type { Call } from '../routes.ts';
import { SideReads } from '../side-reads.ts';
import type { Authorship } from './authorship.ts';
import { keepCounts } from './counts.ts';
import { UNANSWERED } from './plan-bindings.ts';

/** The index that a request is shown. In a script it depends on the moment, so ask once for each request. */
export function indexAskedFor(nomad: NomadContext, headers: RawHeaders): string {
  const index = header(headers, 'specgate-nomad-index') || nomad.index;
  return index?.toLowerCase() ?? (nomad.isFromProvider(headers) ? 'authored' : 'live');
}

/** Undefined for the live index. Throws if a request's header has named neither. */
export function authorshipFor(nomad: NomadContext, index: string): Authorship | undefined {
  if (index === 'live') return undefined;
  if (index === 'authored') return nomad.authorship;
  throw new HttpError(400, 'Specgate-Nomad-Index must be live or authored; the request was not sent');
}

/**
 * A request's address for its side reads, and the headers that it gains on its way upstream. If it gets the authored
 * index here, a header keeps a sidecar further on from applying that again. Nomad itself is sent none.
 */
export async function towardsUpstream(
  { upstreams, frontContext }: NomadContext,
  address: JobRequest,
  authorship: Authorship | undefined,
  context: Context,
): Promise<{ address: JobRequest; added: RawHeaders }> {
  if (!authorship) return { address, added: [] };
  const kind = await upstreams.of(address, context, AbortSignal.timeout(frontContext.limits.writeTimeoutMs));
  const added = kind === 'locking-sidecar' || kind === 'other-sidecar' ? [INDEX_HEADER, 'live'] : [];
  return { address: { ...address, headers: [...address.headers, ...added] }, added };
}

export async function showJob(
  nomad: NomadContext,
  call: Call,
  { request, context, hangUp, reservation }: Exchange,
  asked: string,
): Promise<HttpReply> {
  const { frontContext, pools, multiSidecar } = nomad;
  const authorship = authorshipFor(nomad, asked);
  const { address, added } = await towardsUpstream(nomad, identifyJob(call, request), authorship, context);
  const { template, endless } = call;
  const client = endless ? pools.endless : pools.ordinary;
  const signal = endless ? hangUp : undefined;
  const reply = await client.fetch(forUpstream(request, request.body, added), {
    context,
    template,
    signal,
    reservation,
  });

  const reads = new SideReads(pools.ordinary, nomad, address, context);
  const deadline = AbortSignal.timeout(frontContext.limits.writeTimeoutMs);
  // A 404 means that Nomad garbage-collected the job, or that a purge bypassed the sidecar, so its note can go. On a
  // `stale` read it may only mean that the answering server is behind.
  const isGone = reply.status === 404 && reply.body.toString() === 'job not found';
  if (isGone && queryValue(call.target, 'stale') === undefined) await multiSidecar?.notes.remove(reads, deadline);
  const index = reply.status === 200 ? await authorship?.indexFor(indexIn(reply), reads, deadline) : undefined;
  return forCaller(withIndex(reply, index), request);
}

export async function planJob(
  nomad: NomadContext,
  call: Call,
  { request, context, reservation }: Exchange,
  asked: string,
): Promise<HttpReply> {
  const { frontContext, pools } = nomad;
  const { maxDepth, writeTimeoutMs } = frontContext.limits;
  const authorship = authorshipFor(nomad, asked);
  const selectors = jobSelectors(requestKeep(request.headers, frontContext.keep, JOB_FIELDS));
  const sendWith = (body: Buffer, added: RawHeaders): Promise<HttpReply> =>
    pools.ordinary.fetch(forUpstream(request, body, added), { context, template: call.template, reservation });
  if (!isDecodable(request.body, maxDepth)) return forCaller(await sendWith(request.body, []), request);

  const { address, added } = await towardsUpstream(nomad, identifyJob(call, request), authorship, context);
  const send = (body: Buffer): Promise<HttpReply> =>
    sendWith(body, added).catch((error: unknown) => {
      if (authorship) nomad.planBindings.record(address, request.body, UNANSWERED);
      throw error;
    });
  const reads = new SideReads(pools.ordinary, nomad, address, context);
  const signal = AbortSignal.timeout(writeTimeoutMs);
  const withLive = async () => keepInBody(selectors, request.body, (await reads.currentOnAnyServer(signal)).spec);
  const kept = selectors.length > 0 ? await withLive().catch(() => undefined) : undefined;
  const bodies = { body: kept?.body ?? request.body, request: request.body };
  const counts = authorship && (await keepCounts(bodies, reads, reservation, signal).catch(() => undefined));
  const body = counts?.body ?? kept?.body ?? request.body;
  const planned = body === request.body ? undefined : await send(body);
  // A plan writes nothing, so one that fails with our values can be made again without them.
  const reply =
    planned?.status === 200
      ? withWarning(withWarning(planned, keptNote(kept?.paths)), counts?.warning)
      : await send(request.body);
  if (!authorship) return forCaller(reply, request);

  const live = reply.status === 200 ? indexIn(reply) : undefined;
  const index = await authorship.indexFor(live, reads, AbortSignal.timeout(writeTimeoutMs));
  nomad.planBindings.record(address, request.body, isOutage(reply) ? UNANSWERED : (index ?? live));
  return forCaller(withIndex(reply, index), request);
}
