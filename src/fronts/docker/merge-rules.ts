// What the Engine API adds to the guard's merge: when a request cannot carry the rival's change, and when it may batch.
import { crossedNetworks, sameRepository } from '../../clusters/swarm/common-shapes.ts';
import { isDuplicate } from '../../clusters/swarm/duplicate.ts';
import { droppedPaths, without } from '../../clusters/swarm/predict-stored.ts';
import { equal, field, type Json, parseUnambiguous } from '../../json/value.ts';
import { FRAMING, header, type HttpReply, type HttpRequest, withoutHeaders } from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { withQueryValue } from '../../relay/http/target.ts';
import { NO_BYTES } from '../../relay/sockets.ts';
import { same } from '../../spec/compare.ts';
import type { SwarmSnapshot } from '../shared/swarm/api.ts';
import { jsonBody } from './replies.ts';
import type { Call } from './routes.ts';
import type { SideReads } from './side-reads.ts';

const IMAGE_PATH = ['TaskTemplate', 'ContainerSpec', 'Image'];

/** Headers that say nothing about who the caller is or what it asks for. */
const INCIDENTAL: ReadonlySet<string> = new Set([
  ...FRAMING,
  'accept',
  'accept-encoding',
  'baggage',
  'specgate-policy',
  'traceparent',
  'tracestate',
  'user-agent',
]);

function bringsCredentials({ headers }: HttpRequest): boolean {
  return Boolean(header(headers, 'x-registry-auth'));
}

/** The rival's changes that this request cannot safely carry, such as a field that its API version lacks. */
export function vetoedPaths(call: Call, request: Exchange['request'], base: Json, current: Json): string[] {
  // Every path that can be vetoed lies under one of these three fields, so most merges need no further check.
  if (['TaskTemplate', 'Mode', 'Networks'].every((name) => equal(field(base, name), field(current, name)))) return [];
  const paths = droppedPaths(call)
    .filter((path) => {
      const now = valuesAt(current, path);
      return now.length > 0 && !equal(valuesAt(base, path), now);
    })
    .map((path) => path.replace('.*', ''));
  const body = (): Json | undefined => parseUnambiguous(request.body);
  // The credentials are for the repository that this client knew, and must not be presented to another registry.
  if (bringsCredentials(request) && changesRepository(base, current) && changesRepository(body(), current))
    paths.push(IMAGE_PATH.join('.'));
  return [...paths, ...crossedNetworks([['TaskTemplate', 'Networks'], ['Networks']], base, current, body)];
}

function changesRepository(from: Json | undefined, to: Json): boolean {
  return !sameRepository(field(from, ...IMAGE_PATH), field(to, ...IMAGE_PATH));
}

/** Equal for requests with the same credentials, API version and options. */
export function batchKey(call: Call, { headers }: HttpRequest): string {
  const options = withQueryValue({ ...call.target, rawPath: '' }, 'version', '');
  return JSON.stringify(['docker', call.apiVersion, options, withoutHeaders(headers, INCIDENTAL)]);
}

export function rollsBackOnFailure(spec: Json): boolean {
  return field(spec, 'UpdateConfig', 'FailureAction') === 'rollback';
}

/**
 * The reply that the daemon would give, if the write would store what is already there. Such a write is not sent,
 * because Swarm would overwrite PreviousSpec, the rollback target.
 */
export async function acknowledgeDuplicate(
  merged: Json,
  { spec, reply }: SwarmSnapshot<HttpReply>,
  reads: SideReads,
  deadline: AbortSignal,
): Promise<HttpReply | undefined> {
  const { call, kind, request } = reads.write;
  if (!reply || bringsCredentials(request)) return undefined;
  const { headers } = reply;
  if (kind.name !== 'service')
    return same(merged, spec, kind.shape) ? { status: 200, headers, body: NO_BYTES } : undefined;
  const duplicate = await isDuplicate(merged, spec, (name) => reads.networkId(name, deadline), call);
  return duplicate ? { status: 200, headers, body: jsonBody({ Warnings: null }) } : undefined;
}

export function keepsTaskTemplate(
  spec: Json,
  current: Json,
  reads: SideReads,
  deadline: AbortSignal,
): Promise<boolean> {
  const template = (of: Json): Json => ({ TaskTemplate: without(field(of, 'TaskTemplate') ?? null, ['ForceUpdate']) });
  return isDuplicate(template(spec), template(current), (name) => reads.networkId(name, deadline));
}

/**
 * The values at a dotted path, where `*` is each element. `false` is left out, since a flag that the daemon drops
 * reads as false anyway.
 */
function valuesAt(spec: Json, path: string): Json[] {
  let values = [spec];
  for (const name of path.split('.')) {
    if (name === '*') values = values.flatMap((value) => (Array.isArray(value) ? value : []));
    else values = values.map((value) => field(value, name) ?? null);
  }
  return values.filter((value) => value !== null && value !== false);
}
