// One caller's way to the upstream: its own request and the side calls made for it, each signed with its key.
import type { IncomingMessage } from 'node:http';
import type { CallOptions, HttpClient } from '../../relay/http/client.ts';
import { type HttpReply, type HttpRequest, header, type RawHeaders, withoutHeaders } from '../../relay/http/message.ts';
import type { StreamExchange, StreamedReply, StreamOptions } from '../../relay/http/route.ts';
import { NO_BYTES } from '../../relay/sockets.ts';
import { CheckedBody, decodedHeaders, hasBody, readPayload, sha256 } from './payload.ts';
import { PAYLOAD_HASH, type Signer } from './signature.ts';

const SESSION_TOKEN = 'x-amz-security-token';
const REPLACED: ReadonlySet<string> = new Set([PAYLOAD_HASH]);

export class Session {
  readonly #client: HttpClient;
  readonly #signer: Signer;
  readonly #credentials: RawHeaders;

  constructor(client: HttpClient, signer: Signer, callerHeaders: RawHeaders) {
    this.#client = client;
    this.#signer = signer;
    const token = header(callerHeaders, SESSION_TOKEN);
    this.#credentials = token === undefined ? [] : [SESSION_TOKEN, token];
  }

  /** Streams the caller's own request to `target`, with its body checked on the way. */
  async forward(
    exchange: StreamExchange,
    target: string,
    { headers = exchange.request.headers, context = exchange.context }: Pick<StreamOptions, 'headers' | 'context'> = {},
  ): Promise<HttpReply | StreamedReply> {
    const { method } = exchange.request;
    const payload = readPayload(headers);
    const signed = await this.#sign({ method, target, headers: decodedHeaders(headers, payload) });
    const length = payload.kind === 'chunked' ? payload.length : undefined;
    const isChecked = payload.kind !== 'unsigned' && hasBody(headers);
    const filter = isChecked ? { stream: new CheckedBody(payload), length } : undefined;
    const reply = await exchange.send({ context, target, headers: signed, filter });
    return method === 'HEAD' && reply.status >= 300 ? endOfHead(reply) : reply;
  }

  /** Sends a request whose body is in memory, and reads the reply whole. */
  async fetch(request: HttpRequest, options: CallOptions): Promise<HttpReply> {
    const hash = [PAYLOAD_HASH, sha256(request.body ?? '')];
    const headers = await this.#sign({ ...request, headers: [...withoutHeaders(request.headers, REPLACED), ...hash] });
    return this.#client.fetch({ ...request, headers }, options);
  }

  /** As `fetch`, for a request of the sidecar's own. */
  sideCall(request: HttpRequest, options: CallOptions): Promise<HttpReply> {
    return this.fetch({ ...request, headers: [...request.headers, ...this.#credentials] }, options);
  }

  /** A HEAD of the sidecar's own. The client's `fetch` would fail on the stray bytes that follow an error. */
  async sideHead(target: string, given: RawHeaders, options: CallOptions): Promise<HttpReply> {
    const request = { method: 'HEAD', target, headers: [...given, ...this.#credentials, PAYLOAD_HASH, sha256('')] };
    const outgoing = this.#client.open({ ...request, headers: await this.#sign(request) }, options);
    return new Promise((resolve, reject) => {
      outgoing.on('error', (error) => reject(this.#client.failure(error, 'HEAD', options.signal)));
      outgoing.on('response', (stream: IncomingMessage) => {
        resolve(endOfHead({ status: stream.statusCode ?? 502, headers: stream.rawHeaders, stream }));
      });
      outgoing.end();
    });
  }

  /** An SDK leaves a default port out of Host, and a gateway may route by that name. */
  #sign(request: HttpRequest): Promise<RawHeaders> {
    return this.#signer.sign(request, new URL(this.#client.upstream.endpoint.url).host);
  }
}

/** Swift 2.30 sends a body after an error to HEAD, which would pass for the next reply on that connection. */
function endOfHead({ stream, ...head }: StreamedReply): HttpReply {
  if (head.status >= 300) stream.socket.destroy();
  stream.on('error', () => undefined).resume();
  return { ...head, body: NO_BYTES };
}
