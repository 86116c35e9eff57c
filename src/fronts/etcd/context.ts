// The state that every handler of the etcd front is given, and the decoder for bytes that may be malformed.
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { limitFields } from '../../relay/grpc/decode-limit.ts';
import type { GrpcClient } from '../../relay/grpc/client.ts';
import type { RpcSpans } from '../../telemetry/rpc.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import type { FrontContext } from '../front.ts';

export interface EtcdOptions {
  /** The prefixes of the keys whose compares are narrowed to the spec. */
  readonly scopes: readonly string[];
  readonly moveLeader: boolean;
}

export interface Etcd extends EtcdOptions {
  readonly sidecar: FrontContext;
  readonly spans: RpcSpans;
  /** For side reads from the upstream. */
  readonly client: GrpcClient;
  /** Fires when a shutdown can wait no longer. */
  readonly stopping: AbortSignal;
}

/** Undefined if the bytes are not such a message or hold too many fields. The caller then lets etcd answer them. */
export function tryDecode<T>(codec: { decode(reader: BinaryReader): T }, bytes: Uint8Array | undefined): T | undefined {
  return bytes && unlessThrown(() => codec.decode(limitFields(new BinaryReader(bytes))));
}
