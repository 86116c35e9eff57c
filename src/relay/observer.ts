// What the relays report, and to whom. Telemetry implements these, so the relay itself knows no tracer, meter or log.
import type { ClientRequest, IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Context } from '@opentelemetry/api';
import type { Endpoint } from './endpoint.ts';
import type { GrpcCall, Metadata } from './grpc/message.ts';
import type { RawHeaders } from './http/message.ts';
import type { Upstream } from './upstream.ts';

export interface HttpObserver {
  /** A caller's request has arrived. */
  server(incoming: IncomingMessage, template: string | undefined): ServerSpan;
  /** A request to the upstream is about to be made. */
  client(
    method: string,
    target: string,
    upstream: Upstream,
    parent: Context,
    options: { readonly template?: string; readonly resendCount?: number },
  ): HttpClientSpan;
  /** The sidecar's own code threw. */
  internalError(error: unknown, during?: ServerSpan): void;
}

export interface GrpcObserver {
  /** A caller's call has arrived. Only a `known` method may name a span or label a metric. */
  server(call: GrpcCall, known: boolean, peer: GrpcPeer): ServerSpan;
  /** A call to the upstream is about to be made. */
  client(method: string, known: boolean, endpoint: Endpoint, parent: Context): GrpcClientSpan;
  /** The sidecar's own code threw. */
  internalError(error: unknown, during?: ServerSpan): void;
  /** Callers' connections are being closed, because the upstream cannot be reached. */
  refusingConnections(cause: Error): void;
}

/** A caller's connection. */
export interface GrpcPeer {
  readonly socket: Socket;
  readonly address: string | undefined;
}

export interface ServerSpan {
  /** The parent for what is done on behalf of this request. */
  readonly context: Context;
  /** Takes the HTTP or gRPC status, or none if the caller left before it was answered. */
  end(status: number | undefined): void;
}

export interface HttpClientSpan {
  /** The headers with this span's trace context, or undefined if they need no change. */
  inject(headers: RawHeaders): string[] | undefined;
  /** Ends the span when the reply's head arrives, or the request fails. Its owner must listen for `upgrade`. */
  endWith(outgoing: ClientRequest): void;
}

export interface GrpcClientSpan {
  /** The metadata with this span's trace context. */
  inject(metadata: Metadata): Metadata;
  end(status: number | undefined): void;
}
