// Server and client spans and call durations by the RPC semantic conventions. Metadata and messages are never recorded.
import { type Attributes, type Context, type Span, SpanKind } from '@opentelemetry/api';
import type { Endpoint } from '../relay/endpoint.ts';
import { firstValue, type GrpcCall, type Metadata, STATUS_NAMES, Status } from '../relay/grpc/message.ts';
import type { GrpcClientSpan, GrpcObserver, GrpcPeer, ServerSpan } from '../relay/observer.ts';
import { withSender } from './caller.ts';
import { logInternalError } from './log.ts';
import { callerContext, traceHeaders } from './propagation.ts';
import { type Durations, durations, RequestSpan, withServer } from './request-span.ts';
import type { Telemetry } from './start.ts';
import { truncate } from './truncate.ts';

/** Any other status is the caller's doing, and an error only on the client's side. */
const SERVER_ERRORS: ReadonlySet<number | undefined> = new Set([
  Status.UNKNOWN,
  Status.DEADLINE_EXCEEDED,
  Status.UNIMPLEMENTED,
  Status.INTERNAL,
  Status.UNAVAILABLE,
  Status.DATA_LOSS,
]);

export class RpcSpans implements GrpcObserver {
  readonly #telemetry: Telemetry;
  readonly #front: string;
  readonly #serverTime: Durations;
  readonly #clientTime: Durations;

  constructor(telemetry: Telemetry, front: string) {
    this.#telemetry = telemetry;
    this.#front = front;
    this.#serverTime = durations(telemetry, 'rpc.server.call.duration', 'gRPC calls that a front answered');
    this.#clientTime = durations(telemetry, 'rpc.client.call.duration', 'gRPC calls made to an upstream');
  }

  server({ method, metadata }: GrpcCall, known: boolean, { socket, address }: GrpcPeer): ServerSpan {
    const fallback = this.#telemetry.parent;
    const traced = callerContext(firstValue(metadata, 'traceparent'), firstValue(metadata, 'tracestate'), fallback);
    const [userAgent, actor] = [firstValue(metadata, 'user-agent'), firstValue(metadata, 'specgate-actor')];
    const parent = withSender(traced, { socket, address, userAgent, actor });
    const { span, labels } = this.#start(method, known, SpanKind.SERVER, parent);
    if (address !== undefined) span.setAttribute('client.address', address);
    return new IncomingSpan(span, parent, this.#serverTime, labels);
  }

  client(method: string, known: boolean, endpoint: Endpoint, parent: Context): GrpcClientSpan {
    const { span, labels } = this.#start(method, known, SpanKind.CLIENT, parent);
    return new OutgoingSpan(span, parent, this.#clientTime, withServer(labels, endpoint));
  }

  internalError(error: unknown, during?: ServerSpan): void {
    logInternalError(this.#telemetry.log, error, during?.context);
  }

  refusingConnections(cause: Error): void {
    this.#telemetry.log.warn({ error: cause.message }, 'refusing gRPC connections');
  }

  #start(method: string, known: boolean, kind: SpanKind, parent: Context): { span: Span; labels: Attributes } {
    const name = truncate(method);
    const span = this.#telemetry.tracer.startSpan(known ? name : 'grpc', { kind }, parent);
    if (!known) span.setAttribute('rpc.method_original', name);
    const labels = { 'rpc.method': known ? name : '_OTHER', 'rpc.system.name': 'grpc', 'specgate.front': this.#front };
    return { span, labels };
  }
}

class IncomingSpan extends RequestSpan implements ServerSpan {
  end(code: number | undefined): void {
    const status = statusName(code);
    this.finish('rpc.status_code', status, SERVER_ERRORS.has(code) ? status : undefined);
  }
}

class OutgoingSpan extends RequestSpan implements GrpcClientSpan {
  inject(metadata: Metadata): Metadata {
    const added = traceHeaders(this.span, this.parent);
    if (!added) return metadata;
    // Node's headers are a dictionary, which a spread copies several times as slowly.
    const sent: Record<string, Metadata[string]> = Object.create(null);
    for (const name of Object.keys(metadata)) sent[name] = metadata[name];
    return Object.assign(sent, added);
  }

  end(code: number | undefined): void {
    const status = statusName(code);
    this.finish('rpc.status_code', status, code ? status : undefined);
  }
}

function statusName(code: number | undefined): string {
  return STATUS_NAMES[code ?? Status.CANCELLED] ?? 'UNKNOWN';
}
