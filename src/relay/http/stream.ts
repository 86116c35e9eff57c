// A request on a `stream` route. Its body stays unread until the front sends it, and then flows with back-pressure.
import type { ClientRequest, IncomingMessage } from 'node:http';
import type { Transform } from 'node:stream';
import { collectRelayedBuffers } from '../../node-workarounds/force-gc.ts';
import { NO_BYTES } from '../sockets.ts';
import { expectsContinue } from './body.ts';
import type { HttpClient } from './client.ts';
import { awaitReplyHead, relayReply, sendBody } from './forward.ts';
import {
  HOP_BY_HOP,
  HttpError,
  header,
  headerPairs,
  MAY_BE_APPLIED,
  NoReply,
  type RawHeaders,
  withoutHeaders,
} from './message.ts';
import type { StreamedReply, StreamOptions, StreamRoute } from './route.ts';
import type { Relayed } from './transfer.ts';

const BODY_FRAMING: ReadonlySet<string> = new Set(['content-length', 'transfer-encoding']);

type State =
  | { readonly phase: 'unsent' }
  | { readonly phase: 'sent'; readonly outgoing: ClientRequest; readonly idle: NodeJS.Timeout }
  | { readonly phase: 'closed' };

export class StreamedRequest {
  readonly #call: Relayed;
  readonly #route: StreamRoute;
  readonly #client: HttpClient;
  #state: State = { phase: 'unsent' };

  constructor(call: Relayed, route: StreamRoute, client: HttpClient) {
    this.#call = call;
    this.#route = route;
    this.#client = client;
  }

  async send({ target, headers, filter, context, signal }: StreamOptions = {}): Promise<StreamedReply> {
    if (this.#state.phase !== 'unsent') throw new Error('a streamed request can be sent only once');
    const { request, incoming, response, transfer } = this.#call;
    if (incoming.socket.destroyed || incoming.destroyed) {
      throw new HttpError(400, 'the caller hung up; the request was not sent');
    }
    if (signal?.aborted) throw new HttpError(504, 'its time ran out; the request was not sent');
    const framing = filter?.length === undefined ? request.headers : ['Content-Length', String(filter.length)];
    const sent = withoutHeaders(withFramingOf(framing, headers ?? request.headers), HOP_BY_HOP);
    const outgoing = this.#client.open(
      { method: request.method, target: target ?? request.target, headers: sent },
      { context, signal, template: this.#route.template },
    );
    transfer.through(outgoing);
    const upstreamIsAsked = header(sent, 'expect') !== undefined;

    return new Promise((resolve, reject) => {
      let mayUpload = !upstreamIsAsked;
      const giveUp = (error: Error): void => {
        reject(error);
        clearTimeout(idle);
        outgoing.destroy();
      };
      const idle = setTimeout(() => giveUp(this.#idleError(outgoing, mayUpload)), this.#route.idleMs);
      outgoing.on('continue', () => {
        mayUpload = true;
        idle.refresh();
      });
      this.#state = { phase: 'sent', outgoing, idle };
      awaitReplyHead(incoming, response, outgoing, {
        onFailure: (error) => giveUp(this.#client.failure(error, request.method, signal)),
        onHead: (stream) => {
          // The time that the front takes over the head is not the peers' idleness, so `relay` starts the limit anew.
          clearTimeout(idle);
          stream.on('error', () => undefined);
          const { statusCode: status = 502, statusMessage, rawHeaders } = stream;
          resolve({ status, statusMessage, headers: rawHeaders, stream });
        },
      });
      // Closing the connection in the middle of the body is how the upstream learns that it is not whole.
      incoming.once('close', () => {
        const isWhole = filter ? incoming.readableEnded : outgoing.writableEnded;
        if (!isWhole) giveUp(new NoReply(400, `the body ended early${MAY_BE_APPLIED}`));
      });
      // An upstream that is not asked for its go-ahead will give none, and the caller would wait for it.
      if (expectsContinue(incoming) && !upstreamIsAsked) response.writeContinue();
      if (filter) sendFiltered(incoming, filter.stream, outgoing, giveUp);
      else sendBody(incoming, outgoing);
      incoming.on('data', () => idle.refresh());
    });
  }

  /** Streams the upstream's reply to the caller, and resolves when that has ended, well or not. */
  async relay(reply: StreamedReply, onFault: (error: unknown) => void): Promise<void> {
    const { stream } = reply;
    const { request, incoming, response } = this.#call;
    if (stream.errored) throw this.#client.failure(stream.errored, request.method);
    if (response.destroyed) return;
    const idle = setTimeout(() => incoming.socket.destroy(), this.#route.idleMs);
    incoming.on('data', () => idle.refresh());
    const head = { ...reply, headers: withFramingOf(stream.rawHeaders, reply.headers) };
    relayReply(response, head, stream, () => idle.refresh(), onFault);
    await new Promise((resolve) => response.once('close', resolve));
    clearTimeout(idle);
  }

  /** Lets go of the upstream's connection, unless both messages are whole and it can be used again. */
  close(): void {
    const state = this.#state;
    this.#state = { phase: 'closed' };
    if (state.phase !== 'sent') return;
    clearTimeout(state.idle);
    // Node ignores this on a request whose connection has gone back to the pool.
    state.outgoing.destroy();
    this.#call.incoming.unpipe().resume();
  }

  #idleError(outgoing: ClientRequest, mayUpload: boolean): NoReply {
    const seconds = this.#route.idleMs / 1000;
    const { url } = this.#client.upstream.endpoint;
    const waitsForCaller = mayUpload && !this.#call.incoming.complete && !outgoing.writableNeedDrain;
    if (waitsForCaller) return new NoReply(408, `the body stopped arriving for ${seconds} s${MAY_BE_APPLIED}`);
    return new NoReply(504, `nothing moved to or from the upstream at ${url} for ${seconds} s${MAY_BE_APPLIED}`);
  }
}

function sendFiltered(
  incoming: IncomingMessage,
  filter: Transform,
  outgoing: ClientRequest,
  onError: (error: Error) => void,
): void {
  // Sends the headers now: the caller may want the upstream's answer to them before it sends the body.
  outgoing.write(NO_BYTES);
  incoming.on('data', collectRelayedBuffers).pipe(filter).on('error', onError).pipe(outgoing);
}

/** A front that changed the length of a body that it does not change would make the next message start inside it. */
function withFramingOf(original: RawHeaders, changed: RawHeaders): RawHeaders {
  if (changed === original) return original;
  const framing = headerPairs(original).filter(([name]) => BODY_FRAMING.has(name.toLowerCase()));
  return [...withoutHeaders(changed, BODY_FRAMING), ...framing.flat()];
}
