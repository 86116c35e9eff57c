// Server and client spans and call durations by the RPC semantic conventions. Metadata and messages are never recorded.
import {
  type Attributes,
  type Context,
  type Histogram,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import type { Endpoint } from '../relay/endpoint.ts';
import { firstValue, type GrpcCall, type Metadata, STATUS_NAMES, Status } from '../relay/grpc/message.ts';
import { clip } from './clip.ts';
import { durations, secondsSince } from './durations.ts';
import { traceFields } from './log.ts';
import { callerContext, traceHeaders } from './propagation.ts';
import type { Telemetry } from './telemetry.ts';

/** Any other status is the caller's doing, and an error only on the client's side. */
const SERVER_ERRORS: ReadonlySet<number> = new Set([
  Status.UNKNOWN,
  Status.DEADLINE_EXCEEDED,
  Status.UNIMPLEMENTED,
  Status.INTERNAL,
  Status.UNAVAILABLE,
  Status.DATA_LOSS,
]);

export interface RpcServerSpan {
  readonly context: Context;
  readonly logFields: object;
  /** Without a code, the caller left before it was answered. */
  end(code: number | undefined): void;
}

export interface RpcClientSpan {
  inject(metadata: Metadata): Metadata;
  end(code: number | undefined): void;
}

export class RpcSpans {
  readonly #telemetry: Telemetry;
  readonly #front: string;
  readonly #serverTime: Histogram | undefined;
  readonly #clientTime: Histogram | undefined;

  constructor(telemetry: Telemetry, front: string) {
    this.#telemetry = telemetry;
    this.#front = front;
    this.#serverTime = durations(telemetry, 'rpc.server.call.duration', 'gRPC calls that a front answered');
    this.#clientTime = durations(telemetry, 'rpc.client.call.duration', 'gRPC calls made to an upstream');
  }

  server({ method, metadata }: GrpcCall, known: boolean, clientAddress: string | undefined): RpcServerSpan {
    const parent = callerContext(
      firstValue(metadata, 'traceparent'),
      firstValue(metadata, 'tracestate'),
      this.#telemetry.parent,
    );
    const attributes = named(method, known);
    attributes['specgate.front'] = this.#front;
    if (clientAddress !== undefined) attributes['client.address'] = clientAddress;
    const span = this.#telemetry.tracer.startSpan(
      known ? (attributes['rpc.method'] as string) : 'grpc',
      { kind: SpanKind.SERVER, attributes },
      parent,
    );
    const startedAt = performance.now();
    return {
      context: trace.setSpan(parent, span),
      get logFields() {
        return traceFields(span);
      },
      end: (code) => {
        const failed = code !== undefined && SERVER_ERRORS.has(code);
        this.#end(span, this.#serverTime, startedAt, attributes, code, failed);
      },
    };
  }

  client(method: string, known: boolean, endpoint: Endpoint, parent: Context): RpcClientSpan {
    const attributes = named(method, known);
    attributes['server.address'] = endpoint.transport === 'unix' ? endpoint.path : endpoint.host;
    if (endpoint.transport === 'tcp') attributes['server.port'] = endpoint.port;
    const span = this.#telemetry.tracer.startSpan(
      known ? (attributes['rpc.method'] as string) : 'grpc',
      { kind: SpanKind.CLIENT, attributes },
      parent,
    );
    const startedAt = performance.now();
    return {
      inject(metadata) {
        const added = traceHeaders(span, parent);
        return added ? { ...metadata, ...added } : metadata;
      },
      end: (code) => this.#end(span, this.#clientTime, startedAt, attributes, code, Boolean(code)),
    };
  }

  #end(
    span: Span,
    time: Histogram | undefined,
    startedAt: number,
    of: Attributes,
    code: number | undefined,
    failed: boolean,
  ): void {
    const status = STATUS_NAMES[code ?? Status.CANCELLED] ?? 'UNKNOWN';
    span.setAttribute('rpc.status_code', status);
    if (failed) span.setAttribute('error.type', status).setStatus({ code: SpanStatusCode.ERROR });
    span.end();
    time?.record(secondsSince(startedAt), {
      'rpc.method': of['rpc.method'],
      'rpc.status_code': status,
      'rpc.system.name': 'grpc',
      'specgate.front': this.#front,
      ...(failed && { 'error.type': status }),
    });
  }
}

function named(method: string, known: boolean): Attributes {
  if (known) return { 'rpc.system.name': 'grpc', 'rpc.method': clip(method) };
  return {
    'rpc.system.name': 'grpc',
    'rpc.method': '_OTHER',
    'rpc.method_original': clip(method),
  };
}
