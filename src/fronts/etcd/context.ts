// What the parts of the etcd front share.
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { limitFields } from '../../relay/grpc/decode-limit.ts';
import type { GrpcClient } from '../../relay/grpc/client.ts';
import type { RpcSpans } from '../../telemetry/rpc.ts';
import type { FrontContext } from '../front.ts';

export interface EtcdOptions {
  /** The prefixes of the keys whose compares are narrowed to the spec. */
  readonly scopes: readonly string[];
  readonly moveLeader: boolean;
}

export interface Etcd extends EtcdOptions {
  readonly front: FrontContext;
  readonly spans: RpcSpans;
  /** For side reads from the upstream. */
  readonly client: GrpcClient;
  /** Fires when a shutdown can wait no longer. */
  readonly stopping: AbortSignal;
}

/** Undefined for bytes that are no such message, or a flood of fields. What to say of those is left to etcd. */
export function tryDecode<T>(codec: { decode(reader: BinaryReader): T }, bytes: Uint8Array | undefined): T | undefined {
  try {
    return bytes && codec.decode(limitFields(new BinaryReader(bytes)));
  } catch {
    return undefined;
  }
}
