// Signature Version 4: checks a caller's signature, and signs for that caller. A Signer comes only from a signature
// that was checked, which is how a key never serves a caller who does not have it.
import { timingSafeEqual } from 'node:crypto';
import { Sha256 } from '@smithy/core/checksum';
import { SignatureV4 } from '@smithy/signature-v4';
import {
  FRAMING,
  type HttpRequest,
  header,
  headerPairs,
  type RawHeaders,
  withoutHeaders,
} from '../../relay/http/message.ts';
import { parseTarget } from '../../relay/http/target.ts';
import type { Key } from './keys.ts';
import { S3Error } from './replies.ts';

export const PAYLOAD_HASH = 'x-amz-content-sha256';
/** S3's own limit, which bounds how long a request that was overheard can be replayed. */
const MAX_SKEW_MS = 15 * 60_000;
const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 +Credential=([^/,]+)\/(\d{8})\/([^/,]*)\/s3\/aws4_request, *SignedHeaders=([^, ]+), *Signature=(\S+)$/;
const AMZ_DATE = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/;
const REPLACED: ReadonlySet<string> = new Set(['authorization', 'x-amz-date', 'host']);
/** The relay may change these after the request is signed, and the library leaves out Date. */
const NEVER_SIGNED: ReadonlySet<string> = new Set([...FRAMING, 'traceparent', 'tracestate', 'date']);

interface Scope {
  readonly key: Key;
  readonly region: string;
}

/** Signs as one caller, for the time that its request is served. */
export class Signer {
  readonly #scope: Scope;
  readonly #callerSigned: ReadonlySet<string>;
  readonly #clockOffsetMs: number;

  /** Requests are dated by the caller's clock, so that the upstream judges their age as it would directly. */
  private constructor(scope: Scope, callerSigned: ReadonlySet<string>, callerTime: Date) {
    this.#scope = scope;
    this.#callerSigned = callerSigned;
    this.#clockOffsetMs = callerTime.getTime() - Date.now();
  }

  get accessKeyId(): string {
    return this.#scope.key.accessKeyId;
  }

  /** For `doctor`, whose user is the one who gave the key. */
  static forOwner(key: Key, region: string): Signer {
    return new Signer({ key, region }, new Set(), new Date());
  }

  /** Throws S3's own error unless the request was signed with one of these keys. The body is checked apart. */
  static async verify(request: HttpRequest, keys: readonly Key[]): Promise<Signer> {
    const { accessKeyId, region, signed, signature, date } = readAuthorization(request.headers);
    const candidates = keys.filter((key) => key.accessKeyId === accessKeyId);
    if (candidates.length === 0) {
      const fix = 'give it in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile or --s3-credentials-file';
      throw new S3Error(403, 'InvalidAccessKeyId', `the sidecar does not hold this access key; ${fix}`);
    }
    for (const key of candidates) {
      const expected = await authorize(request, signed, { key, region }, date);
      if (isSame(expected.authorization.slice(-64), signature)) return new Signer({ key, region }, signed, date);
    }
    const text = 'the request signature does not match the one calculated with the secret key that the sidecar holds';
    throw new S3Error(403, 'SignatureDoesNotMatch', text);
  }

  /** The request's headers, signed for `host`. A header that the caller left unsigned stays unsigned. */
  async sign(request: HttpRequest, host: string): Promise<RawHeaders> {
    const headers = ['Host', host, ...withoutHeaders(request.headers, REPLACED)];
    const signed = namesOf(headers).filter(
      (name) => mustBeSigned(name) || (this.#callerSigned.has(name) && !NEVER_SIGNED.has(name)),
    );
    const now = new Date(Date.now() + this.#clockOffsetMs);
    const { authorization, amzDate } = await authorize({ ...request, headers }, new Set(signed), this.#scope, now);
    return [...headers, 'X-Amz-Date', amzDate, 'Authorization', authorization];
  }
}

interface Authorization {
  readonly accessKeyId: string;
  readonly region: string;
  readonly signed: ReadonlySet<string>;
  readonly signature: string;
  readonly date: Date;
}

function readAuthorization(headers: RawHeaders): Authorization {
  const text = header(headers, 'authorization');
  if (!text?.startsWith('AWS4-HMAC-SHA256 ')) {
    throw new S3Error(403, 'AccessDenied', 'a request needs a Signature Version 4 in its Authorization header');
  }
  const [, accessKeyId, day = '', region = '', names = '', signature = ''] = AUTHORIZATION.exec(asUtf8(text)) ?? [];
  if (accessKeyId === undefined) {
    throw new S3Error(400, 'AuthorizationHeaderMalformed', 'the Authorization header is malformed');
  }
  const stamp = header(headers, 'x-amz-date') ?? '';
  const date = new Date(AMZ_DATE.test(stamp) ? stamp.replace(AMZ_DATE, '$1-$2-$3T$4:$5:$6Z') : Number.NaN);
  if (Number.isNaN(date.getTime()) || !stamp.startsWith(day)) {
    throw new S3Error(403, 'AccessDenied', "a request needs a valid X-Amz-Date header, on its credential's day");
  }
  if (Math.abs(date.getTime() - Date.now()) > MAX_SKEW_MS) {
    throw new S3Error(403, 'RequestTimeTooSkewed', "the request's time is over 15 minutes from the sidecar's");
  }
  if (header(headers, PAYLOAD_HASH) === undefined) {
    throw new S3Error(400, 'InvalidRequest', `a request needs the header ${PAYLOAD_HASH}`);
  }
  const signed = new Set(names.split(';'));
  if (!signed.has('host') || namesOf(headers).some((name) => mustBeSigned(name) && !signed.has(name))) {
    throw new S3Error(403, 'AccessDenied', 'Host and every X-Amz- header must be signed');
  }
  return { accessKeyId, region, signed, signature, date };
}

async function authorize(
  { method, target, headers }: HttpRequest,
  signed: ReadonlySet<string>,
  { key: { accessKeyId, secretAccessKey }, region }: Scope,
  signingDate: Date,
): Promise<{ authorization: string; amzDate: string }> {
  const { rawPath, rawQuery } = parseTarget(target);
  const parameters = new URLSearchParams(asUtf8(rawQuery));
  const values = new Map<string, string>();
  for (const [spelled, value] of headerPairs(headers)) {
    const name = spelled.toLowerCase();
    if (signed.has(name)) values.set(name, values.has(name) ? `${values.get(name)},${asUtf8(value)}` : asUtf8(value));
  }
  const credentials = { accessKeyId, secretAccessKey };
  const signer = new SignatureV4({
    service: 's3',
    region: async () => region,
    credentials,
    sha256: Sha256,
    uriEscapePath: false,
  });
  const result = await signer.sign(
    {
      method,
      protocol: 'http:',
      hostname: '',
      path: canonicalPath(rawPath),
      query: Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)])),
      headers: Object.fromEntries(values),
    },
    { signingDate, signableHeaders: new Set(signed) },
  );
  return { authorization: asBytes(result.headers.authorization ?? ''), amzDate: result.headers['x-amz-date'] ?? '' };
}

/** S3 signs a path with each byte escaped in one way, however it was spelled on the wire. */
export function canonicalPath(rawPath: string): string {
  return rawPath
    .replace(/%([\da-f]{2})/gi, (_escape, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))
    .replace(/[^\w.~/-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`);
}

function mustBeSigned(name: string): boolean {
  return name === 'host' || name.startsWith('x-amz-');
}

function namesOf(headers: RawHeaders): string[] {
  return headerPairs(headers).map(([name]) => name.toLowerCase());
}

function isSame(expected: string, given: string): boolean {
  const [one, other] = [Buffer.from(expected), Buffer.from(given)];
  return one.length === other.length && timingSafeEqual(one, other);
}

/** Node holds a header as one character for each byte, and the library takes text. */
function asUtf8(bytes: string): string {
  return Buffer.from(bytes, 'latin1').toString();
}

function asBytes(text: string): string {
  return Buffer.from(text).toString('latin1');
}
