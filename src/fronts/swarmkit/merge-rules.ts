// What the Control API adds to the guard's merge: what must not be combined, and when a write may batch.
import { Rollout_FailureAction } from '../../generated/swarmkit/service.ts';
import { same } from '../../spec/compare.ts';
import { equal, field, isObject, type Json, type JsonObject } from '../../json/value.ts';
import { type Metadata, withoutMetadata } from '../../relay/grpc/message.ts';
import { sideReadMetadata } from '../shared/grpc-write.ts';
import { crossedNetworks, sameRepository } from '../../clusters/swarm/common-shapes.ts';
import type { UpdateRequest } from './request.ts';
import { SERVICE } from './shapes.ts';

const RUNTIME = ['task', 'runtime'];
const IMAGE_PATH = [...RUNTIME, 'container', 'image'];
const CREDENTIALS = [...RUNTIME, 'container', 'pull_options'];
/** Metadata that says nothing about who the caller is. */
const INCIDENTAL = /^(baggage|traceparent|tracestate)$/;

export function vetoedPaths(base: Json, current: Json, body: Json | undefined): string[] {
  if (!equal(runtimeOf(base), runtimeOf(current))) return [RUNTIME.join('.')];
  return [
    ...crossedNetworks([['task', 'networks'], ['networks']], base, current, () => body),
    ...misplacedCredentials(base, current, body),
  ];
}

/** Credentials are for the repository that their sender knew, and must not be presented to another registry. */
function misplacedCredentials(base: Json, current: Json, body: Json | undefined): string[] {
  const newImage = (spec: Json | undefined, than: Json | undefined): boolean =>
    !sameRepository(field(spec, ...IMAGE_PATH), field(than, ...IMAGE_PATH));
  const newCredentials = (spec: Json | undefined): boolean => {
    const credentials = field(spec, ...CREDENTIALS);
    return credentials !== undefined && !equal(credentials, field(base, ...CREDENTIALS));
  };
  if (!newImage(body, current)) return [];
  if (newCredentials(body) && newImage(current, base)) return [IMAGE_PATH.join('.')];
  const sameCredentials = equal(field(body, ...CREDENTIALS), field(current, ...CREDENTIALS));
  if (newCredentials(current) && newImage(body, base) && !sameCredentials) return [CREDENTIALS.join('.')];
  return [];
}

/** Equal for requests with the same credentials and options. */
export function batchKey(request: UpdateRequest, metadata: Metadata): string {
  const identity = withoutMetadata(sideReadMetadata(metadata), (name) => INCIDENTAL.test(name));
  return JSON.stringify([
    'swarmkit',
    identity,
    request.options().toString('base64'),
    field(request.spec(), ...CREDENTIALS),
  ]);
}

export function keepsTaskTemplate(spec: Json, current: Json): boolean {
  const template = (of: Json): Json => ({ task: { ...(field(of, 'task') as JsonObject), force_update: undefined } });
  return same(template(spec), template(current), SERVICE);
}

export function rollsBackOnFailure(spec: Json): boolean {
  return field(spec, 'update', 'failure_action') === Rollout_FailureAction.ROLLBACK;
}

function runtimeOf(spec: Json): string[] {
  const runtime = field(spec, ...RUNTIME);
  return isObject(runtime) ? Object.keys(runtime) : [];
}
