// What a guarded write has in common on every gRPC front: its policy, its side reads' metadata and its trailers.
import { POLICIES, type Policy, parsePolicy } from '../../guard/decide.ts';
import type { Guard } from '../../guard/guard.ts';
import { NotSent, type Write } from '../../guard/contract.ts';
import { notSent } from '../../relay/grpc/body.ts';
import {
  firstValue,
  GrpcError,
  type GrpcReply,
  type Metadata,
  Status,
  withoutMetadata,
} from '../../relay/grpc/message.ts';
import { type Catalogue, parseKeep } from './keep-paths.ts';

/**
 * A side read carries all of the caller's metadata but these, because a gateway may take credentials from any entry.
 */
const NOT_FOR_READS = /^(:|grpc-|(te|content-type|content-length|accept-encoding|user-agent|specgate-(policy|keep))$)/;
/** Go's clients refuse trailers past a limit of their own choosing, which can be as low as 8 KiB. */
const MAX_PATHS_LENGTH = 4096;

export function requestPolicy(metadata: Metadata, fallback: Policy): Policy {
  const asked = firstValue(metadata, 'specgate-policy');
  const policy = asked ? parsePolicy(asked) : fallback;
  if (policy) return policy;
  throw notSent(Status.INVALID_ARGUMENT, `Specgate-Policy must be one of ${POLICIES.join(', ')}`);
}

/** The paths that this caller keeps. The metadata takes the place of `--keep`. */
export function requestKeep(metadata: Metadata, fallback: readonly string[], fields: Catalogue): readonly string[] {
  const asked = [metadata['specgate-keep'] ?? []].flat().join(',');
  try {
    return asked ? parseKeep(asked, [fields]) : fallback;
  } catch (error) {
    throw notSent(Status.INVALID_ARGUMENT, `Specgate-Keep: ${(error as Error).message}`);
  }
}

export function sideReadMetadata(callers: Metadata): Metadata {
  return withoutMetadata(callers, (name) => NOT_FOR_READS.test(name));
}

/** Runs a write through the guard. The upstream's code and message stay exact: what happened goes in trailers. */
export async function guardedReply<Request>(guard: Guard, write: Write<GrpcReply, Request>): Promise<GrpcReply> {
  const result = await guard.write(write).catch((error: unknown) => {
    if (!(error instanceof NotSent)) throw error;
    if (error.reason === 'hung-up' && write.hangUp.reason instanceof GrpcError) throw write.hangUp.reason;
    throw new GrpcError(error.reason === 'queue-full' ? Status.RESOURCE_EXHAUSTED : Status.UNAVAILABLE, error.message);
  });
  const { reply, outcome, paths, reason, rivals, kept = [], status } = result;
  const changed = paths.length > 0 ? paths.join(', ').slice(0, MAX_PATHS_LENGTH).trim() : undefined;
  const ours = { 'specgate-outcome': outcome, 'specgate-paths': changed, 'specgate-reason': reason };
  // A trailer holds only ASCII, so the rest of a name is percent-encoded, as in gRPC's own messages.
  if (rivals) Object.assign(ours, { 'specgate-rivals': rivals.replace(/[^ -$&-~]+/g, encodeURIComponent) });
  if (status === 'applied' && kept.length > 0)
    Object.assign(ours, { 'specgate-kept': kept.join(', ').slice(0, MAX_PATHS_LENGTH).trim() });
  return { ...reply, trailers: { ...reply.trailers, ...ours } };
}
