// The sidecar's own gRPC calls to one address: side reads, probes and watches. Each is sent at most once.
import type { Client, Metadata as GrpcMetadata, StatusObject } from '@grpc/grpc-js';
import type { Context } from '@opentelemetry/api';
import { reportUncaught } from '../faults.ts';
import type { GrpcObserver } from '../observer.ts';
import type { TlsMaterial } from '../tls.ts';
import type { DialOptions, Upstream } from '../upstream.ts';
import { hasRoomFor } from './side-read-budget.ts';
import { ignore } from './upstream-session.ts';
import { GrpcError, type GrpcReply, type Metadata, Status } from './message.ts';

export interface CallOptions {
  readonly metadata?: Metadata;
  /** The parent of the call's span. Without one it is not traced. */
  readonly context?: Context;
  readonly signal?: AbortSignal;
}

interface Channel {
  readonly client: Client;
  readonly tls: TlsMaterial | undefined;
  /** How many calls are under way on it. */
  calls: number;
}

const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

export class GrpcClient {
  readonly upstream: Upstream;
  readonly #observer: GrpcObserver;
  readonly #dial: DialOptions;
  #channel: Channel | undefined;

  /** For another address, give it `createUpstream(endpoint, upstream.tls)`. It connects at the first call. */
  constructor(upstream: Upstream, observer: GrpcObserver, dial: DialOptions = {}) {
    this.upstream = upstream;
    this.#observer = observer;
    this.#dial = dial;
  }

  /** Resolves to any status. One that cannot be reached is UNAVAILABLE, and an abort is CANCELLED. */
  async call(method: string, request: Uint8Array, options: CallOptions = {}): Promise<GrpcReply> {
    let message: Buffer | undefined;
    const reply = await this.stream(method, request, (only) => (message = only), options);
    return { ...reply, message };
  }

  /** The reply's message. Rejects with a GrpcError on any status but OK. */
  async read(method: string, request: Uint8Array, options: CallOptions = {}): Promise<Buffer> {
    const { code, details, message } = await this.call(method, request, options);
    if (code !== Status.OK || !message)
      throw new GrpcError(code || Status.INTERNAL, details || 'the reply has no message');
    if (hasRoomFor(message, options.context)) return message;
    throw new GrpcError(Status.RESOURCE_EXHAUSTED, 'there is no room for the reply (--max-buffered)');
  }

  /** Sends one request, and calls back with each message until the status comes. A throw there cancels the call. */
  async stream(
    method: string,
    request: Uint8Array,
    onMessage: (message: Buffer) => void,
    { metadata = {}, context, signal }: CallOptions = {},
  ): Promise<GrpcReply> {
    const grpc = await import('./channel.ts');
    if (signal?.aborted) return { code: Status.CANCELLED, details: 'cancelled before it was sent' };
    const tls = this.upstream.tls?.();
    if (this.#channel && (this.#channel.tls !== tls || grpc.isBackingOff(this.#channel.client))) this.close();
    const channel = (this.#channel ??= { client: grpc.openChannel(this.upstream, this.#dial), tls, calls: 0 });
    const span = context && this.#observer.client(method, true, this.upstream.endpoint, context);
    let sent: GrpcMetadata;
    try {
      sent = grpc.toGrpcMetadata(span?.inject(metadata) ?? metadata);
    } catch {
      span?.end(Status.INTERNAL);
      return { code: Status.INTERNAL, details: 'the metadata holds characters that gRPC does not allow' };
    }

    const call = channel.client.makeServerStreamRequest(`/${method}`, asBuffer, asBuffer, request, sent);
    channel.calls++;
    const cancel = (): void => call.cancel();
    signal?.addEventListener('abort', cancel);
    let headers: Metadata | undefined;
    call.on('metadata', (received: GrpcMetadata) => (headers = received.toHttp2Headers() as Metadata));
    let faulted = false;
    call.on('error', ignore).on('data', (message: Buffer) => {
      try {
        if (!faulted) onMessage(message);
      } catch (error) {
        faulted = true;
        cancel();
        reportUncaught(error);
      }
    });
    const status = await new Promise<StatusObject>((resolve) => call.on('status', resolve));
    // The status can overtake messages that the stream still holds.
    while (call.read() !== null) {
      // Each read emits `data`.
    }
    signal?.removeEventListener('abort', cancel);
    // The connection may have stalled as in tls-stall.ts, and grpc-js would keep it for good.
    if (signal?.aborted && this.#channel === channel) this.#channel = undefined;
    if (--channel.calls === 0 && this.#channel !== channel) channel.client.close();
    span?.end(status.code);
    const { code, details } = status;
    return { code, details, headers, trailers: status.metadata.toHttp2Headers() as Metadata };
  }

  /** The next call connects again. The channel closes after its last call, since grpc-js would fail those not yet sent. */
  close(): void {
    if (this.#channel?.calls === 0) this.#channel.client.close();
    this.#channel = undefined;
  }
}
