// gRPC calls and replies as the relay holds them. Messages stay bytes: only a front knows what they mean.
import { unescape } from 'node:querystring';

/** By code. */
export const STATUS_NAMES = [
  'OK',
  'CANCELLED',
  'UNKNOWN',
  'INVALID_ARGUMENT',
  'DEADLINE_EXCEEDED',
  'NOT_FOUND',
  'ALREADY_EXISTS',
  'PERMISSION_DENIED',
  'RESOURCE_EXHAUSTED',
  'FAILED_PRECONDITION',
  'ABORTED',
  'OUT_OF_RANGE',
  'UNIMPLEMENTED',
  'INTERNAL',
  'UNAVAILABLE',
  'DATA_LOSS',
  'UNAUTHENTICATED',
] as const;
export const Status = Object.fromEntries(STATUS_NAMES.map((name, code) => [name, code])) as Readonly<
  Record<(typeof STATUS_NAMES)[number], number>
>;

/** HTTP/2 headers or trailers, as on the wire: names in lower case, a list for a repeated one, `-bin` in base64. */
export type Metadata = Readonly<Record<string, string | string[] | undefined>>;

export interface GrpcCall {
  /** As in `package.Service/Method`. */
  readonly method: string;
  readonly metadata: Metadata;
}

/** The whole reply to a unary call. */
export interface GrpcReply {
  readonly code: number;
  readonly details: string;
  /** Without its frame, and not compressed. */
  readonly message?: Buffer;
  /** With neither these nor a message, the reply is trailers only. */
  readonly headers?: Metadata;
  /** Besides the code and the details. */
  readonly trailers?: Metadata;
}

/** An answer of the sidecar's own. */
export class GrpcError extends Error {
  readonly code: number;

  constructor(code: number, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function errorReply({ code, message }: GrpcError): GrpcReply {
  return { code, details: `specgate: ${message}` };
}

/** Node's own object joins the values of a repeated name, or keeps only the first. */
export function exactMetadata(joined: object, raw: readonly string[]): Metadata {
  if (Object.keys(joined).length * 2 === raw.length) return joined as Metadata;
  const exact: Record<string, string | string[]> = Object.create(null);
  for (let i = 0; i < raw.length; i += 2) {
    const name = raw[i] as string;
    const value = raw[i + 1] as string;
    const earlier = exact[name];
    if (Array.isArray(earlier)) earlier.push(value);
    else exact[name] = earlier === undefined ? value : [earlier, value];
  }
  return exact;
}

export function firstValue(metadata: Metadata | undefined, name: string): string | undefined {
  const value = metadata?.[name];
  return Array.isArray(value) ? value[0] : value;
}

export function withoutMetadata(metadata: Metadata, drops: (name: string) => boolean): Metadata {
  return Object.fromEntries(Object.entries(metadata).filter(([name]) => !drops(name)));
}

export function statusCode(trailers: Metadata | undefined): number | undefined {
  const text = firstValue(trailers, 'grpc-status');
  return text !== undefined && /^\d+$/.test(text) ? Number(text) : undefined;
}

export function statusDetails(trailers: Metadata): string {
  return unescape(firstValue(trailers, 'grpc-message') ?? '');
}

export function statusTrailers({ code, details, trailers }: GrpcReply): Metadata {
  // A space at either end is escaped too, since some clients drop a header that has one.
  const escaped = details.replace(/[^ -$&-~]+|^ | $/g, (run) =>
    Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
  return { ...trailers, 'grpc-status': String(code), 'grpc-message': escaped };
}

const MILLISECONDS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
/** The header has room for eight digits. A deadline more than a day away is as good as none, and stays as it came. */
const MAX_TIMEOUT_MS = 99_999_999;

export function timeoutMs(metadata: Metadata): number | undefined {
  const [, amount, unit = ''] = /^(\d{1,8})([HMSmun])$/.exec(firstValue(metadata, 'grpc-timeout') ?? '') ?? [];
  const ms = Number(amount) * Number(MILLISECONDS[unit]);
  return ms <= MAX_TIMEOUT_MS ? ms : undefined;
}
