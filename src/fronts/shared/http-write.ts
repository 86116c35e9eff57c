// What a guarded write has in common on every HTTP front: its policy, its limits and its outcome header.
import { gunzipSync } from 'node:zlib';
import { NotSent, type Result, type Write } from '../../guard/contract.ts';
import { parsePolicy, POLICIES, type Policy } from '../../guard/decide.ts';
import type { Guard } from '../../guard/guard.ts';
import { countValues, MAX_VALUES, nestingDepth } from '../../json/scanner.ts';
import {
  FRAMING,
  header,
  headerPairs,
  HttpError,
  type HttpReply,
  type RawHeaders,
  withoutHeaders,
} from '../../relay/http/message.ts';
import { MAX_DESCRIBED_BYTES } from '../../telemetry/description.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import { type Catalogue, parseKeep } from './keep-paths.ts';

const OWN_HEADERS: ReadonlySet<string> = new Set(['specgate-policy', 'specgate-keep', 'specgate-nomad-index']);
/**
 * A side read carries all of the caller's headers but these, because a gateway may take credentials from any header.
 */
const NOT_FOR_READS: ReadonlySet<string> = new Set([
  ...FRAMING,
  ...OWN_HEADERS,
  'accept-encoding',
  'content-encoding',
  'content-type',
]);

export function requestPolicy(headers: RawHeaders, fallback: Policy): Policy {
  const asked = header(headers, 'specgate-policy');
  const policy = asked ? parsePolicy(asked) : fallback;
  if (policy) return policy;
  throw new HttpError(400, `Specgate-Policy must be one of ${POLICIES.join(', ')}; the write was not sent`);
}

/** The paths that this caller keeps. The header takes the place of `--keep`. */
export function requestKeep(headers: RawHeaders, fallback: readonly string[], fields: Catalogue): readonly string[] {
  if (header(headers, 'specgate-keep') === undefined) return fallback;
  const asked = headerPairs(headers).flatMap(([name, value]) =>
    name.toLowerCase() === 'specgate-keep' ? [value] : [],
  );
  try {
    return asked.some(Boolean) ? parseKeep(asked.join(','), [fields]) : fallback;
  } catch (error) {
    throw new HttpError(400, `Specgate-Keep: ${(error as Error).message}; the request was not sent`);
  }
}

/** Refuses a body that would take too much stack or memory to decode. */
export function checkNesting(json: Buffer, maxDepth: number): void {
  if (json.length > MAX_VALUES && countValues(json) > MAX_VALUES) {
    throw new HttpError(413, `the body holds more than ${MAX_VALUES} values; the write was not sent`);
  }
  if (nestingDepth(json) <= maxDepth) return;
  throw new HttpError(
    400,
    `the body is nested more than ${maxDepth} levels deep (--max-depth); the write was not sent`,
  );
}

export function writeHeaders(callers: RawHeaders): RawHeaders {
  return withoutHeaders(callers, OWN_HEADERS);
}

export function sideReadHeaders(callers: RawHeaders): RawHeaders {
  return withoutHeaders(callers, NOT_FOR_READS);
}

/** Runs a write through the guard. `explain` puts the outcome into the API's own reply. */
export async function guardedReply<Request>(
  guard: Guard,
  write: Write<HttpReply, Request>,
  explain: (result: Result<HttpReply>) => HttpReply | Promise<HttpReply>,
): Promise<HttpReply> {
  const result = await guard.write(write).catch(refuseUnsent);
  const reply = await explain(result);
  return { ...reply, headers: [...reply.headers, 'Specgate-Outcome', result.outcome] };
}

export function refuseUnsent(error: unknown): never {
  throw error instanceof NotSent ? new HttpError(503, error.message) : error;
}

/** The body of a reply, unzipped. Empty if it is too large to read. */
export function plainBody({ headers, body }: HttpReply): Buffer {
  if (header(headers, 'content-encoding') !== 'gzip') return body;
  return unlessThrown(() => gunzipSync(body, { maxOutputLength: MAX_DESCRIBED_BYTES })) ?? Buffer.alloc(0);
}
