// What people call Swarm's objects. A removal gives only an id or only a name, and its record should have both.
import { LRUCache } from 'lru-cache';
import type { Named } from '../../../clusters/swarm/names.ts';
import type { SwarmKind } from './objects.ts';

const MAX_BYTES = 2 * 1024 * 1024;
/** A shorter word that begins some id is more likely the name of an object that has not been seen. */
const MIN_PREFIX_LENGTH = 6;

export class Names {
  readonly #objects = new LRUCache<string, Named & { readonly id: string }>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ name = '', stack = '' }, key) => key.length + name.length + stack.length + 150,
  });

  note(kind: SwarmKind, id: string, named: Named): void {
    const object = { id, ...named };
    this.#objects.set(`${kind} id ${id}`, object);
    if (named.name) this.#objects.set(`${kind} name ${named.name}`, object);
  }

  /** In the daemon's order: by id, by name, and then by the start of an id. */
  find(kind: SwarmKind, ref: string): (Named & { readonly id: string }) | undefined {
    const exact = this.#objects.get(`${kind} id ${ref}`) ?? this.#objects.get(`${kind} name ${ref}`);
    if (exact || ref.length < MIN_PREFIX_LENGTH) return exact;
    return this.#objects.find((_object, key) => key.startsWith(`${kind} id ${ref}`));
  }
}
