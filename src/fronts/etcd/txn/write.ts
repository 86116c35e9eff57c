// One Txn. If it is scoped, a compare that fails only on the revision is tried again with the current one.
import { anyOf } from '../../../abort.ts';
import { type Compare, type PutRequest, TxnRequest } from '../../../generated/etcd/etcd.ts';
import type { Precondition } from '../../../guard/contract.ts';
import type { Edit } from '../../../guard/decide.ts';
import type { GrpcReply } from '../../../relay/grpc/message.ts';
import type { GrpcExchange } from '../../../relay/grpc/route.ts';
import { struct } from '../../../spec/shape.ts';
import { guardedReply, requestPolicy, sideReadMetadata } from '../../shared/grpc-write.ts';
import type { Etcd } from '../context.ts';
import { classifyTxn } from '../replies.ts';
import { type KeySnapshot, readKey, specAfter } from './history.ts';
import { EQUAL, MOD, recognise, type Scoped } from './recognise.ts';

const KEY_SHAPE = struct({});

/** Resolves to undefined for a Txn that is not scoped. */
export async function writeTxn(
  { sidecar, client, scopes }: Etcd,
  exchange: GrpcExchange,
): Promise<GrpcReply | undefined> {
  const scoped = recognise(exchange.message, scopes);
  if (!scoped) return undefined;
  const policy = requestPolicy(exchange.metadata, sidecar.policy);
  const object = { cluster: 'etcd', kind: 'key', id: scoped.id };
  const version = String(scoped.revision);
  const record = sidecar.writes.begin({ front: 'etcd', object, policy, version, verb: 'txn' }, exchange.context);
  const { context } = record;
  const metadata = sideReadMetadata(exchange.metadata);
  const read = (revision: bigint, deadline: AbortSignal): Promise<KeySnapshot> => {
    const { signal } = anyOf([deadline, exchange.hangUp]);
    return readKey(client, scoped, revision, { metadata, context, signal });
  };
  const precondition: Precondition<GrpcReply, Uint8Array, KeySnapshot> = {
    version,
    shape: KEY_SHAPE,
    current: (deadline) => read(0n, deadline),
    async base(_current, deadline) {
      const base = await read(scoped.revision, deadline);
      // If another key made that revision, etcd returns an older mod_revision for this one, which the client cannot
      // have read as its base.
      return base.version === version ? base : undefined;
    },
    edit: scoped.onlyPut && editOf(scoped.onlyPut),
    rewrite: (current) => rebased(scoped, current),
  };

  return guardedReply(sidecar.guard, {
    object,
    policy,
    observer: record,
    hangUp: exchange.hangUp,
    precondition,
    send: async (signal, message) => classifyTxn(await exchange.send({ context, signal, message })),
  });
}

function rebased({ request, key, others }: Scoped, { version, pinned }: KeySnapshot): Uint8Array {
  const isAt = (compared: Buffer, revision = '0'): Compare => ({
    result: EQUAL,
    target: MOD,
    key: compared,
    mod_revision: BigInt(revision),
  });
  const compare = [isAt(key, version), ...others.map((other) => isAt(other.key, pinned?.[other.name]))];
  return TxnRequest.encode({ ...request, compare }).finish();
}

/**
 * A put is never altered, because its client takes what it sent to be the key's content at the reply's revision. So it
 * merges only if, as it stands, it keeps all that the rival changed.
 */
function editOf(put: PutRequest): Edit<KeySnapshot> {
  return {
    spec: (_base, current) => specAfter(put, current.spec),
    veto({ spec: base }, { spec: current }) {
      if (base.create_revision !== current.create_revision) return ['create_revision'];
      const after = specAfter(put, current);
      return (['value', 'lease'] as const).filter(
        (field) => base[field] !== current[field] && after[field] !== current[field],
      );
    },
  };
}
