// A small HTTP client for unix://, tcp://, http:// and https:// addresses.
import { once } from 'node:events';
import { type IncomingHttpHeaders, type IncomingMessage, request } from 'node:http';
import { request as secureRequest } from 'node:https';
import { buffer } from 'node:stream/consumers';

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
  /** The parsed body, if it is one JSON value. */
  json: any;
}

export type Api = ReturnType<typeof api>;

/** Options for http.request() and net.connect() alike. */
export function endpoint(url: string) {
  if (url.startsWith('unix://')) return { socketPath: url.slice('unix://'.length) };
  const { hostname, port } = new URL(url);
  return { host: hostname, port: Number(port) };
}

function parse(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** `tls` holds the PEM text of `ca`, `cert` and `key`, and turns TLS on. */
export function api(url: string, defaultHeaders: Record<string, string> = {}, tls?: object) {
  /** A string or Buffer body goes as it is, and anything else as JSON. Every request has its own connection. */
  async function send(method: string, path: string, body?: unknown, headers = {}): Promise<Reply> {
    const bytes = body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
    const all = { ...(bytes !== undefined && { 'Content-Type': 'application/json' }), ...defaultHeaders, ...headers };
    const options = { ...endpoint(url), ...tls, method, path, headers: all, agent: false, maxHeaderSize: 2 ** 20 };
    const outgoing = tls ? secureRequest(options) : request(options);
    // A server may answer and close before it has read the whole body.
    outgoing.on('error', () => {}).end(bytes);
    const [incoming] = (await once(outgoing, 'response')) as [IncomingMessage];
    const text = (await buffer(incoming)).toString();
    return { status: incoming.statusCode, headers: incoming.headers, text, json: parse(text) };
  }

  /** As send(), but fails unless the status is 2xx, and returns the parsed body. */
  async function ok(method: string, path: string, body?: unknown, headers = {}) {
    const reply = await send(method, path, body, headers);
    if (reply.status >= 300) throw new Error(`${method} ${path}: ${reply.status} ${reply.text}`);
    return reply.json;
  }

  return {
    url,
    send,
    ok,
    get: (path: string, headers = {}) => send('GET', path, undefined, headers),
    post: (path: string, body?: unknown, headers = {}) => send('POST', path, body, headers),
    read: (path: string, headers = {}) => ok('GET', path, undefined, headers),
  };
}
