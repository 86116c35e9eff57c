// The spec of a key, at the client's revision and now, from etcd's own history.
import { type KeyValue, type PutRequest, RangeRequest, RangeResponse } from '../../../generated/etcd/etcd.ts';
import type { Snapshot } from '../../../guard/decide.ts';
import type { CallOptions, GrpcClient } from '../../../relay/grpc/client.ts';
import { METHOD } from '../routes.ts';
import type { Scoped } from './recognise.ts';

/** Empty for a key that does not exist. */
export type KeySpec = { readonly [field in 'create_revision' | 'value' | 'lease']?: string };

export interface KeySnapshot extends Snapshot {
  readonly spec: KeySpec;
  /**
   * The mod_revision of each other key that the Txn writes. Clients often compare one key to protect others, and
   * rewrite it with the same value when those change. Ignoring that would lose the rival's edit.
   */
  readonly pinned?: Record<string, string>;
}

/** The key at a revision, or now if that is 0. */
export async function readKey(
  client: GrpcClient,
  scoped: Scoped,
  revision: bigint,
  call: CallOptions,
): Promise<KeySnapshot> {
  const get = async (request: RangeRequest): Promise<KeyValue | undefined> =>
    RangeResponse.decode(await client.read(METHOD.range, RangeRequest.encode(request).finish(), call)).kvs?.[0];
  // These need not be one atomic read, because the rewritten Txn compares every revision that they find.
  const pins = scoped.others.map(async ({ name, key }) => [
    name,
    versionOf(await get({ key, revision, keys_only: true })),
  ]);
  const [found, ...pinned] = await Promise.all([get({ key: scoped.key, revision }), ...pins]);
  return {
    version: versionOf(found),
    spec: specOf(found),
    pinned: pinned.length > 0 ? Object.fromEntries(pinned) : undefined,
  };
}

/** What the key would hold after this put. */
export function specAfter(put: PutRequest, current: KeySpec): KeySpec {
  return {
    ...current,
    ...(!put.ignore_value && { value: text(put.value) }),
    ...(!put.ignore_lease && { lease: String(put.lease) }),
  };
}

function versionOf(found: KeyValue | undefined): string {
  return String(found?.mod_revision ?? 0n);
}

function specOf(found: KeyValue | undefined): KeySpec {
  if (!found) return {};
  return { create_revision: String(found.create_revision), value: text(found.value), lease: String(found.lease) };
}

/** Latin-1 gives one character for each byte, so different binary values never decode to the same text. */
function text(value: Uint8Array = new Uint8Array()): string {
  return Buffer.from(value.buffer, value.byteOffset, value.length).toString('latin1');
}
