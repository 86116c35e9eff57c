// What the Nomad front says about each write in its record.
import type { JobRequest } from '../../../clusters/nomad/api.ts';
import { JobReads } from '../../../clusters/nomad/job-reads.ts';
import { countPath } from '../../../clusters/nomad/job.ts';
import { digits, pick, text } from '../../../json/in-place.ts';
import type { HttpReply } from '../../../relay/http/message.ts';
import { isTrue, queryValue } from '../../../relay/http/target.ts';
import { type Describe, type Description, type Ending, MAX_DESCRIBED_BYTES } from '../../../telemetry/description.ts';
import type { NomadContext } from '../context.ts';
import { preservedBy } from '../keep.ts';
import type { Writing } from '../writing.ts';
import { changedByRegister, changedInVersion } from './changed.ts';
import { tokenKey } from './tokens.ts';

export function describeWrite(nomad: NomadContext, write: Writing): Describe<HttpReply> {
  return (ending) => {
    const verb = verbOf(write);
    const change = changeOf(nomad, write, ending);
    if (ending.status === 'applied' && ending.version !== undefined && (change.lookUp || change.changed?.length !== 0))
      nomad.deployments.watch(write.address, ending.version);
    return withCaller(nomad, write.address, { verb, ...change });
  };
}

/** Adds the job's name and the token's. */
export function withCaller(
  { tokens }: NomadContext,
  { job, headers }: JobRequest,
  description: Description,
): Description {
  const key = tokenKey(headers);
  const token = key && tokens.cached(key);
  const named = { ...description, name: job.id, namespace: job.namespace, token };
  if (key === undefined || token !== undefined) return named;
  const lookUp = async (deadline: AbortSignal): Promise<Description> => {
    const rest = description.lookUp?.(deadline).catch(() => undefined);
    return { token: await tokens.lookUp(key, headers, deadline), ...(await rest) };
  };
  return { ...named, lookUp };
}

function verbOf({ call: { role, template = '', target }, exchange: { request } }: Writing): string {
  if (role === 'deployment') return template.split('/')[3] ?? role;
  if (role === 'stop') return isTrue(queryValue(target, 'purge')) ? 'purge' : 'stop';
  if (role === 'tag') return request.method === 'DELETE' ? 'untag' : 'tag';
  if (role === 'scale') return digits(pick(request.body, 'count').count) === undefined ? 'scale-event' : 'scale';
  return role;
}

function changeOf(nomad: NomadContext, write: Writing, ending: Ending<HttpReply>): Description {
  const { call, address, authorship } = write;
  const { body } = write.exchange.request;
  const verb = verbOf(write);
  if (ending.outcome === 'skipped') return { changed: [] };
  if (verb === 'scale') {
    const { target } = pick(body, 'target');
    return { changed: [countPath(text(target && pick(target.bytes, 'group').group))] };
  }
  if (verb === 'stop') return { changed: ['Stop'] };
  // These can end a deployment, and Nomad may then revert the job.
  if (verb === 'purge' || verb === 'fail' || verb === 'allocation-health') return {};
  if (call.role !== 'register' && call.role !== 'revert') return { changed: [] };

  const { version, reply, status } = ending;
  const evaluation =
    reply && status === 'applied' ? digits(pick(reply.body, 'evalcreateindex').evalcreateindex) : undefined;
  // A register that writes a version commits it together with its evaluation. A periodic job gets no evaluation.
  if (evaluation !== undefined && evaluation !== '0' && evaluation !== version) return { changed: [] };
  const base = address.index === undefined ? undefined : nomad.bases.hold(address.job, address.index)?.();
  // With PreserveCounts or PreserveResources, Nomad stores live values in place of some that the body has.
  const isAsSent = status !== 'applied' || !(authorship || ending.kept?.length || preservedBy(body).length > 0);
  const isSmall = body.length <= MAX_DESCRIBED_BYTES;
  const { changed, isSure } = (base && isAsSent && isSmall && changedByRegister(body, base)) || {};
  if (isSure || version === undefined || evaluation !== version) return { changed };

  const lookUp = async (deadline: AbortSignal): Promise<Description> => {
    const reads = new JobReads(nomad.pools.ordinary, address, nomad.frontContext.limits.maxDepth);
    const versions = await reads.history(deadline);
    const written = versions.find(({ index }) => index === version);
    if (written?.version === 0) return { verb: 'create' };
    return { changed: written && changedInVersion(written, versions) };
  };
  return { changed, lookUp };
}
