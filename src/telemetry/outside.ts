// The record of a change that passed through no front: a writer that bypassed this sidecar made it, or the cluster did.
import type { ObjectRef } from '../guard/contract.ts';
import { type Description, described } from './description.ts';
import { versionBefore } from './rivals.ts';
import { keyOf, type WriteRecorder } from './writes.ts';

export interface OutsideChange extends Description {
  readonly front: string;
  readonly object: ObjectRef;
  readonly verb: string;
  /** When it was seen. */
  readonly atMs: number;
  /** The last version that was seen without it, and the first with it. */
  readonly version?: string;
  readonly newVersion?: string;
}

export function recordOutside({ records, rivals }: WriteRecorder, change: OutsideChange): void {
  const { front, object, verb, atMs, version, newVersion } = change;
  const seq = records.nextSeq();
  const facts = {
    seq,
    time: new Date(atMs).toISOString(),
    verb,
    name: undefined,
    front,
    kind: object.kind,
    id: object.id,
  };
  const ending = { outcome: 'outside', status: 'applied', paths: [], attempts: 0, waitMs: 0, upstreamMs: 0 };
  const record = described({ ...facts, caller: {}, ...ending, version, newVersion }, change);
  const after = versionBefore(undefined, newVersion) ?? -1n;
  rivals.record(keyOf(object), { seq, atMs, front, after, newVersion, isApplied: true, verb, changed: record.changed });
  records.publish(record);
}
