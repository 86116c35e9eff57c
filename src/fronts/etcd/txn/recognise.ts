// Recognises the one shape of Txn whose compare may be narrowed to the spec. Any other Txn passes through unchanged.
import { createHash } from 'node:crypto';
import { type PutRequest, type RequestOp, TxnRequest } from '../../../generated/etcd/etcd.ts';
import { tryDecode } from '../context.ts';

/** The values of etcd's Compare.CompareResult and Compare.CompareTarget for `mod_revision = N`. */
export const EQUAL = 0;
export const MOD = 2;
/** Each other key that a Txn writes costs two side reads and one more compare. */
export const MAX_OTHER_KEYS = 16;

export interface Scoped {
  readonly request: TxnRequest;
  readonly key: Buffer;
  readonly revision: bigint;
  /** Names the key in logs and spans. A key can be binary, or a session's token, so past its prefix it is a digest. */
  readonly id: string;
  /** The other keys that the success branch writes, named by their place in it. */
  readonly others: readonly { readonly name: string; readonly key: Buffer }[];
  /** Present if the success branch writes nothing else. */
  readonly onlyPut?: PutRequest;
}

export function recognise(message: Uint8Array, scopes: readonly string[]): Scoped | undefined {
  const request = tryDecode(TxnRequest, message);
  if (!request) return undefined;
  const { compare: compares = [], success = [], failure = [] } = request;
  const [compare] = compares;
  if (!compare || compares.length > 1 || hasUnknown(request) || hasUnknown(compare)) return undefined;
  const { result, target, mod_revision: revision = 0n, range_end } = compare;
  if (result !== EQUAL || target !== MOD || revision <= 0n || range_end?.length) return undefined;
  const key = Buffer.from(compare.key ?? []);
  const scope = scopes.find((prefix) => key.subarray(0, Buffer.byteLength(prefix)).equals(Buffer.from(prefix)));
  if (scope === undefined || !failure.every(isRead)) return undefined;

  const writes = success.flatMap((op, i) => (isRead(op) ? [] : [{ op, name: `success[${i}]`, key: writtenKey(op) }]));
  // A Txn that writes nothing is a read, and reads never wait for a turn.
  if (writes.length === 0 || !writes.every(hasKey)) return undefined;
  const others = writes.filter((write) => !write.key.equals(key));
  if (others.length > MAX_OTHER_KEYS) return undefined;
  const only = writes.length === 1 && others.length === 0 ? writes[0]?.op.request : undefined;
  const id = `${scope}#${createHash('sha256').update(key).digest('hex').slice(0, 16)}`;
  return { request, key, revision, id, others, onlyPut: only?.$case === 'request_put' ? only.request_put : undefined };
}

function isRead(op: RequestOp): boolean {
  return op.request?.$case === 'request_range' && !hasUnknown(op);
}

/** Undefined for a nested Txn or the deletion of a range, which no compare on one key can protect. */
function writtenKey(op: RequestOp): Buffer | undefined {
  const { request } = op;
  if (hasUnknown(op)) return undefined;
  if (request?.$case === 'request_put') return Buffer.from(request.request_put.key ?? []);
  if (request?.$case !== 'request_delete_range' || request.request_delete_range.range_end?.length) return undefined;
  return Buffer.from(request.request_delete_range.key ?? []);
}

function hasKey<T extends { key: Buffer | undefined }>(write: T): write is T & { key: Buffer } {
  return write.key !== undefined;
}

function hasUnknown({ _unknownFields }: { _unknownFields?: object }): boolean {
  return Object.keys(_unknownFields ?? {}).length > 0;
}
