// docker-py's `Service.update` and `scale` read the spec again, but send the version that they first saw. So the version
// in such a write does not say what it was built on. This keeps the order in which those clients read each service.
import { LRUCache } from 'lru-cache';
import { header, type RawHeaders } from '../../relay/http/message.ts';
import type { View } from '../shared/swarm/objects.ts';

const MAX_READS_PER_SERVICE = 64;
const MAX_READS = 50_000;

interface Read {
  readonly version: string;
  readonly view: View;
}

export function rereadsSpecs(headers: RawHeaders): boolean {
  return header(headers, 'user-agent')?.startsWith('docker-sdk-python/') ?? false;
}

export class Rereads {
  /** By service id, oldest first. Versions are opaque, so only this order says which of two is the later. */
  readonly #reads = new LRUCache<string, Read[]>({ maxSize: MAX_READS, sizeCalculation: (reads) => reads.length });

  add(id: string, read: Read): void {
    const reads = this.#reads.get(id) ?? [];
    const ofThisVersion = reads.slice(reads.findLastIndex(({ version }) => version !== read.version) + 1);
    if (ofThisVersion.some(({ view }) => view === read.view)) return;
    this.#reads.set(id, [...reads, read].slice(-MAX_READS_PER_SERVICE));
  }

  /** The other versions that were read after this one. Undefined if no read of it is on record. */
  since(id: string, version: string): Read[] | undefined {
    const reads = this.#reads.get(id) ?? [];
    const first = reads.findIndex((read) => read.version === version);
    return first < 0 ? undefined : reads.slice(first).filter((read) => read.version !== version);
  }
}
