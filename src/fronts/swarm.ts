// What the two Swarm fronts have in common: the names of objects, and the meaning of an image and of a variable.
import { field, type Json } from '../guard/json.ts';
import type { LedgerKey } from '../guard/ledger.ts';
import { list, oneValue, type Shape } from '../guard/shape.ts';
import type { ObjectRef } from '../guard/write.ts';

export type SwarmKind = 'service' | 'node' | 'cluster' | 'secret' | 'config' | 'volume' | 'resource';

/** A stack's services fit in this. What follows in a longer list is taken for polling. */
export const READ_BYTES_PER_REPLY = 256 * 1024;

export function swarmObject(kind: SwarmKind, id: string): ObjectRef {
  return { cluster: 'swarm', kind, id };
}

export function ledgerKey(kind: SwarmKind, id: string, version: string, view: string): LedgerKey {
  // This runs for every object of every list, where a spread would cost several times as much.
  return Object.assign(swarmObject(kind, id), { version, view });
}

/** The CLI adds `:latest` to an untagged image whenever it updates a service. */
export const IMAGE: Shape = oneValue({
  normalize: (image) => (typeof image === 'string' && !/[:@][^/]*$/.test(image) ? `${image}:latest` : image),
});

/** An entry with no `=` may be a value typed in the wrong place, so it never shows in a path. */
export const ENV: Shape = list(variableName, {
  label: (entry) => (typeof entry === 'string' && entry.includes('=') ? variableName(entry) : undefined),
});

export function keyedBy(...path: string[]): (element: Json) => string | undefined {
  return (element) => {
    const key = field(element, ...path);
    return typeof key === 'string' ? key : undefined;
  };
}

function variableName(entry: Json): string | undefined {
  return typeof entry === 'string' ? entry.split('=', 1)[0] : undefined;
}
