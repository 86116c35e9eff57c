// Works out which job a request means, with which token and which enforced index, as Nomad does for each route.
import type { JobRef, JobRequest } from '../../clusters/nomad/api.ts';
import type { Verb } from '../../clusters/nomad/effects.ts';
import { digits, isNull, pick, type Slice, slices, text } from '../../json/in-place.ts';
import { field, listAt, parseUnambiguous } from '../../json/value.ts';
import { header, type RawHeaders, withoutHeaders } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { isTrue, queryValue } from '../../relay/http/target.ts';
import { sideReadHeaders } from '../shared/http-write.ts';
import type { Call } from './routes.ts';

const TOKEN_HEADER: ReadonlySet<string> = new Set(['x-nomad-token']);
/** Headers that say nothing about who the caller is. A gateway may take credentials from any other. */
const INCIDENTAL: ReadonlySet<string> = new Set(['accept', 'baggage', 'traceparent', 'tracestate', 'user-agent']);

/** Equal for requests with the same credentials. */
export function callerOf({ headers }: JobRequest): string {
  return JSON.stringify(withoutHeaders(headers, INCIDENTAL));
}

/** Nomad prefers the query's region and namespace to the body's, on every route but register and plan. */
export function jobInPath({ target, ref }: Call, region = '', namespace = ''): JobRef {
  return {
    region: queryValue(target, 'region') || region,
    namespace: queryValue(target, 'namespace') || namespace || 'default',
    id: ref,
  };
}

export function identifyJob(call: Call, { body, headers }: Exchange['request']): JobRequest {
  const { role } = call;
  if (role === 'register' || role === 'plan') return identifySubmitted(call, body, headers);
  if (role === 'revert' || role === 'stable' || (role === 'deployment' && !call.template?.includes('/fail/'))) {
    const { region, namespace, authtoken } = pick(body, 'region', 'namespace', 'authtoken');
    return { job: jobInPath(call, text(region), text(namespace)), headers: withToken(headers, text(authtoken)) };
  }
  const index = role === 'scale' ? nonZero(pick(body, 'jobmodifyindex').jobmodifyindex) : undefined;
  return { job: jobInPath(call), headers: sideReadHeaders(headers), index };
}

function identifySubmitted({ target }: Call, body: Buffer, headers: RawHeaders): JobRequest {
  const top: Record<string, Slice | undefined> = {};
  let job: Record<string, Slice | undefined> = {};
  for (const slice of slices(body, ['job', 'region', 'namespace', 'secretid', 'enforceindex', 'jobmodifyindex'])) {
    // In Nomad's Go structs, Job and its fields are pointers: null clears one, and a second Job is laid over the first.
    if (slice.name !== 'job') top[slice.name] = isNull(slice) ? top[slice.name] : slice;
    else if (isNull(slice)) job = {};
    else for (const inner of slices(slice.bytes, ['id', 'region', 'namespace', 'multiregion'])) job[inner.name] = inner;
  }
  const named = text(top.region) || queryValue(target, 'region') || text(job.region);
  return {
    job: {
      region: homeRegion(named === 'global' ? '' : named, job.multiregion),
      namespace: queryValue(target, 'namespace') || text(top.namespace) || text(job.namespace) || 'default',
      id: text(job.id),
    },
    headers: withToken(headers, text(top.secretid)),
    index: top.enforceindex?.bytes.toString('latin1', 0, 5) === 'true' ? nonZero(top.jobmodifyindex) : undefined,
  };
}

/** A multiregion job that is sent to a region outside its list goes to the first on it. */
function homeRegion(region: string, multiregion: Slice | undefined): string {
  if (region === '' || !multiregion || isNull(multiregion)) return region;
  const names = listAt(parseUnambiguous(multiregion.bytes), 'Regions').map((each) => field(each, 'Name'));
  return !names.includes(region) && typeof names[0] === 'string' ? names[0] : region;
}

/** Nomad uses a token in the body only if no header has one. */
function withToken(callers: RawHeaders, token: string): RawHeaders {
  const headers = sideReadHeaders(callers);
  const inHeader = header(headers, 'x-nomad-token') || /^bearer /i.test(header(headers, 'authorization') ?? '');
  return token === '' || inHeader ? headers : [...withoutHeaders(headers, TOKEN_HEADER), 'X-Nomad-Token', token];
}

function nonZero(slice: Slice | undefined): string | undefined {
  const index = digits(slice);
  return index === '0' ? undefined : index;
}

/** Undefined for a write that stores no version of its own, such as a promotion, a tag or a scale without a count. */
export function verbOf({ role, target }: Call, address: JobRequest, body: Buffer): Verb | undefined {
  // Nomad refuses a body that names no job, and words that better than we could.
  if (address.job.id === '') return undefined;
  if (role === 'stop') return isTrue(queryValue(target, 'purge')) ? 'purge' : 'stop';
  if (role === 'scale') return digits(pick(body, 'count').count) === undefined ? undefined : 'scale';
  return role === 'register' || role === 'revert' ? role : undefined;
}
