// What a front tells the gRPC relay about a call, and what it gets when it handles one itself.
import type { Context } from '@opentelemetry/api';
import type { GrpcCall, GrpcReply } from './message.ts';

/** Called once for each call, when its headers have arrived. */
export type GrpcRouter = (call: GrpcCall) => GrpcRoute;

export type GrpcRoute = GrpcPassRoute | GrpcWatchRoute | GrpcBufferRoute;

interface GrpcRouteBase {
  /** Only a method that the front knows may name a span or label a metric. */
  readonly known: boolean;
  /** The call may never end by itself, so a shutdown does not wait for it. */
  readonly endless?: boolean;
}

/** The call passes through, streams included. */
export interface GrpcPassRoute extends GrpcRouteBase {
  readonly mode: 'pass';
}

/** The call passes through, and the front sees its replies. */
export interface GrpcWatchRoute extends GrpcRouteBase {
  readonly mode: 'watch';
  readonly watch: GrpcWatcher;
}

/** Sees each reply message before the caller has it, beside the call's last request. A throw is ignored. */
export type GrpcWatcher = (message: Buffer, request: Buffer | undefined) => void;

/** The front answers a unary call, once its request has been read whole. */
export interface GrpcBufferRoute extends GrpcRouteBase {
  readonly mode: 'buffer';
  /** It may throw a GrpcError. If it sends nothing and resolves to undefined, the call passes through after all. */
  readonly handle: (exchange: GrpcExchange) => Promise<GrpcReply | undefined>;
}

export interface GrpcExchange extends GrpcCall {
  /** Without its frame, and not compressed. */
  readonly message: Buffer;
  /** The server span. */
  readonly context: Context;
  /** Fires when the caller cancels or goes away, and when its deadline passes. */
  readonly hangUp: AbortSignal;
  /**
   * Sends the call to the upstream once, with the caller's metadata and what is left of its deadline. Resolves to
   * any status that the upstream gives, and rejects with a GrpcError if none comes. A hang-up does not stop it.
   */
  send(options: SendOptions): Promise<GrpcReply>;
}

export interface SendOptions {
  /** The parent of the send's span. */
  readonly context: Context;
  readonly signal?: AbortSignal;
  /** In place of the caller's bytes. */
  readonly message?: Uint8Array;
  /** The send carries the edits of other callers too, so this one's deadline must not cut it short. */
  readonly coalesced?: boolean;
}
