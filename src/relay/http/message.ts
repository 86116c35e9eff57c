// HTTP messages as the relay holds them. Headers stay a flat list of names and values, in their own case and order.

export type RawHeaders = readonly string[];

export interface HttpRequest {
  readonly method: string;
  /** The path and query, as they go on the wire. */
  readonly target: string;
  readonly headers: RawHeaders;
  readonly body?: Buffer;
}

export interface ReplyHead {
  readonly status: number;
  readonly statusMessage?: string;
  readonly headers: RawHeaders;
}

export interface HttpReply extends ReplyHead {
  readonly body: Buffer;
}

/** An answer of the sidecar's own. The front puts it in its API's shape. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string, options?: ErrorOptions) {
    super(message, options);
    this.status = status;
  }
}

/** The upstream may have the request, and may yet act on it. */
export class NoReply extends HttpError {}

/** Ends the message of an error that leaves the outcome of a write open. */
export const MAY_BE_APPLIED = '; the request may or may not have been applied';

/** These belong to one connection, and Node writes its own. */
export const HOP_BY_HOP: ReadonlySet<string> = new Set(['connection', 'keep-alive', 'proxy-connection', 'upgrade']);
/** These are wrong once a body has been read whole. */
export const FRAMING: ReadonlySet<string> = new Set([
  ...HOP_BY_HOP,
  'content-length',
  'transfer-encoding',
  'trailer',
  'expect',
]);

/** `names` are in lower case. */
export function withoutHeaders(headers: RawHeaders, names: ReadonlySet<string>): string[] {
  const kept: string[] = [];
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    if (!names.has(name.toLowerCase())) kept.push(name, headers[i + 1] as string);
  }
  return kept;
}

/** The first value, which is the one that Go reads. `name` is in lower case. */
export function header(headers: RawHeaders, name: string): string | undefined {
  for (let i = 0; i < headers.length; i += 2) {
    const candidate = headers[i] as string;
    if (candidate.length === name.length && candidate.toLowerCase() === name) return headers[i + 1];
  }
  return undefined;
}

export function headerPairs(headers: RawHeaders): [string, string][] {
  return headers.flatMap((name, i): [string, string][] => (i % 2 === 0 ? [[name, headers[i + 1] as string]] : []));
}
