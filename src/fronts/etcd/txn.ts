// One Txn. If it is scoped, a compare that fails only on the revision is tried again with the current one.
import { setMaxListeners } from 'node:events';
import { type Compare, type PutRequest, TxnRequest } from '../../generated/etcd/etcd.ts';
import type { Edit } from '../../guard/decide.ts';
import { struct } from '../../guard/shape.ts';
import type { GrpcReply } from '../../relay/grpc/message.ts';
import type { GrpcExchange } from '../../relay/grpc/route.ts';
import { guardedReply, requestPolicy, sideReadMetadata } from '../grpc-write.ts';
import type { Etcd } from './etcd.ts';
import { type KeySnapshot, type KeySpec, readHistory, specAfter } from './history.ts';
import { classifyTxn } from './replies.ts';
import { EQUAL, MOD, recognise, type Scoped } from './scope.ts';

const KEY_SHAPE = struct({});

/** Resolves to undefined for a Txn that is not scoped. */
export async function txn({ front, client, scopes }: Etcd, exchange: GrpcExchange): Promise<GrpcReply | undefined> {
  const scoped = recognise(exchange.message, scopes);
  if (!scoped) return undefined;
  const policy = requestPolicy(exchange.metadata, front.policy);
  const object = { cluster: 'etcd', kind: 'key', id: scoped.id };
  const version = String(scoped.revision);
  const record = front.writes.begin({ front: 'etcd', object, policy, version }, exchange.context);
  const { context } = record;
  const metadata = sideReadMetadata(exchange.metadata);
  // The guard asks for a rewrite, or for the edit, only on the strength of its last reading.
  let current: KeySnapshot = { version, spec: {} };

  return guardedReply(front.guard, {
    object,
    policy,
    observer: record,
    hangUp: exchange.hangUp,
    precondition: {
      version,
      shape: KEY_SHAPE,
      edit: scoped.onlyPut && editOf(scoped.onlyPut, () => current.spec),
      async read(turn) {
        const signal = AbortSignal.any([turn, exchange.hangUp]);
        // Every read listens to it, and past ten Node would print a warning among the logs.
        setMaxListeners(0, signal);
        const reading = await readHistory(client, scoped, { metadata, context, signal });
        current = reading.current;
        return reading;
      },
    },
    send: async (signal, rewrite) =>
      classifyTxn(await exchange.send({ context, signal, message: rewrite && rebased(scoped, current) })),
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
function editOf(put: PutRequest, current: () => KeySpec): Edit {
  return {
    spec: () => specAfter(put, current()),
    veto(base) {
      const [was, is] = [base as KeySpec, current()];
      if (was.create_revision !== is.create_revision) return ['create_revision'];
      const after = specAfter(put, is);
      return (['value', 'lease'] as const).filter((field) => was[field] !== is[field] && after[field] !== is[field]);
    },
  };
}
