// A scripted store of one object, which checks versions as SwarmKit does. Specs are bytes, so any field can be in one.
import { BinaryWriter } from '@bufbuild/protobuf/wire';
import { grpcFrame, message, type ScriptedCall, scriptedControl } from './index.ts';

export const STALE = 'update out of sequence';

/** A field with a length, or a varint. */
export function field(number: number, ...parts: (Uint8Array | string)[] | [number]) {
  const writer = new BinaryWriter();
  if (typeof parts[0] === 'number') return Buffer.from(writer.tag(number, 0).uint64(parts[0]).finish());
  const content = Buffer.concat((parts as Uint8Array[]).map((part) => Buffer.from(part)));
  return Buffer.from(writer.tag(number, 2).bytes(content).finish());
}

export const labels = (pairs: Record<string, string>) =>
  field(1, ...Object.entries(pairs).map(([key, value]) => field(2, field(1, key), field(2, value))));
export const updateRequest = (version: number, ...spec: Uint8Array[]) =>
  Buffer.concat([field(1, 'id'), field(2, field(1, version)), field(3, ...spec)]);
export const GET = grpcFrame(field(1, 'id'));

/** `intercept` sees each call first, and returns true if it has dealt with it. */
export async function startStore(spec: Uint8Array = labels({ a: '1' })) {
  const store = {
    version: 1,
    spec: Buffer.from(spec),
    /** Every update request that arrived. */
    updates: [] as Buffer[],
    intercept: undefined as ((call: ScriptedCall) => unknown) | undefined,
    move(...next: Uint8Array[]) {
      store.version++;
      if (next.length > 0) store.spec = Buffer.concat(next);
    },
  };
  const upstream = await scriptedControl(async (call) => {
    const request = (await call.body()).subarray(5);
    const updates = call.name.startsWith('Update');
    if (updates) store.updates.push(request);
    if ((await store.intercept?.(call)) === true) return;
    if (updates) {
      if (message(message(request).first(2)).int(1) !== store.version) return call.finish(2, STALE);
      store.move(message(request).first(3));
    }
    call.reply(field(1, field(1, 'id'), field(2, field(1, field(1, store.version))), field(3, store.spec)));
  });
  return Object.assign(store, upstream);
}
