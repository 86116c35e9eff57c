// The stored form of a release: gzipped batches of events, each in as many pieces as its store needs.
// docs/formats.md has the format.
import { promisify } from 'node:util';
import { gunzipSync, gzip } from 'node:zlib';
import { groupBy } from '../group-by.ts';
import { field, isObject, type Json, parseJson, stringifyJson } from '../json/value.ts';
import { Limiter } from '../limiter.ts';
import { unlessThrown } from '../unless-thrown.ts';
import { PermanentError } from './contract.ts';
import type { LockStore, Piece, PieceId, PieceStore } from './lock-contract.ts';
import { describeLock } from './lock-wait.ts';
import type { ReleaseEvent } from './record.ts';

const FORMAT = 1;
/** No release is this large, and a record that unzips to more could exhaust the memory. */
const MAX_BATCH_BYTES = 256 * 1024 * 1024;
/** The renewals of the lock share the connections. */
const PIECES_AT_ONCE = 4;
const compress = promisify(gzip);

/** A record that is damaged, foreign or of a newer format. It is reported, and left alone. */
export class Unreadable extends PermanentError {}

interface Batch {
  readonly format: number;
  readonly name: string;
  readonly revision: number;
  /** The batch that this one follows. One whose reply was lost may lie in between, and does not count. */
  readonly after?: number;
  readonly events: readonly ReleaseEvent[];
}

export class Revision {
  #events: Promise<ReleaseEvent[]> | undefined;

  constructor(
    readonly locks: LockStore,
    readonly name: string,
    readonly number: number,
    readonly pieces: readonly Piece[],
  ) {}

  get hasEnded(): boolean {
    return this.#whole('release').length > 0;
  }

  /** The newest batch of which every part is stored. Undefined if there are only leftovers of a write or a removal. */
  get lastBatch(): Piece | undefined {
    return this.#whole(this.hasEnded ? 'release' : 'journal').at(-1)?.[0];
  }

  /** Rejects with Unreadable, or with the cluster's error. */
  read(signal: AbortSignal): Promise<ReleaseEvent[]> {
    this.#events ??= this.#read(signal).catch((error: unknown) => {
      if (!(error instanceof Unreadable)) this.#events = undefined;
      throw error;
    });
    return this.#events;
  }

  unreadable(why: string): Unreadable {
    const { label = '' } = this.lastBatch ?? {};
    return new Unreadable(
      `revision ${this.number} of ${describeLock({ name: this.name, store: this.locks })} ${why}, so it is left alone (${label})`,
    );
  }

  async #read(signal: AbortSignal): Promise<ReleaseEvent[]> {
    const whole = this.hasEnded ? this.#whole('release').slice(-1) : this.#whole('journal');
    const data = await inGroups(whole.flat(), async (piece) => [piece, (await piece.read(signal)).data] as const);
    if (data.some(([, bytes]) => bytes.length === 0))
      throw this.unreadable('is empty, or was replaced while it was read, as when its deploy ends');
    const dataOf = new Map(data);
    const batches: (readonly ReleaseEvent[])[] = [];
    for (let pieces = whole.at(-1); pieces; ) {
      const number = pieces[0].batch;
      const { after, events } = this.#decode(Buffer.concat(pieces.flatMap((piece) => dataOf.get(piece) ?? [])));
      batches.unshift(events);
      pieces = whole.find(([{ batch }]) => batch === after && batch < number);
    }
    const events = batches.flat();
    if (!isWellFormed(events, this.hasEnded)) throw this.unreadable('is damaged: a part of it is missing or malformed');
    return events;
  }

  #decode(data: Buffer): Batch {
    const batch = unlessThrown(() => parseJson(gunzipSync(data, { maxOutputLength: MAX_BATCH_BYTES }).toString()));
    const [format, name, revision, events] = ['format', 'name', 'revision', 'events'].map((key) => field(batch, key));
    if (typeof format === 'number' && format > FORMAT)
      throw this.unreadable(`has format ${format}, which takes a newer specgate`);
    if (format !== FORMAT || !Array.isArray(events) || !events.every(isObject)) throw this.unreadable('is damaged');
    if (name !== this.name || revision !== this.number) throw this.unreadable('holds the record of another release');
    return batch as unknown as Batch;
  }

  /** Oldest first, each with its parts in order. */
  #whole(kind: Piece['kind']): [Piece, ...Piece[]][] {
    const pieces = this.pieces
      .filter((piece) => piece.kind === kind)
      .sort((a, b) => a.batch - b.batch || a.part - b.part);
    const batches = groupBy(pieces, ({ batch, parts }) => `${batch} ${parts}`);
    return [...batches.values()].filter((parts) => parts.length === parts[0].parts);
  }
}

/** Oldest first. */
export function revisionsIn(pieces: readonly Piece[], locks: LockStore, name: string): Revision[] {
  return [...groupBy(pieces, ({ revision }) => revision)]
    .map(([number, own]) => new Revision(locks, name, number, own))
    .sort((a, b) => a.number - b.number);
}

/** Undefined if a piece of that batch was there already. */
export async function storeBatch(
  store: PieceStore,
  id: Pick<PieceId, 'kind' | 'batch'>,
  batch: Omit<Batch, 'format'>,
  signal: AbortSignal,
): Promise<Piece[] | undefined> {
  const data = await compress(stringifyJson({ format: FORMAT, ...batch } as unknown as Json));
  const { maxBytes } = store;
  const parts = Math.ceil(data.length / maxBytes);
  const add = (at: number): Promise<Piece | undefined> =>
    store.add(
      batch.name,
      { ...id, revision: batch.revision, part: at + 1, parts },
      data.subarray(at * maxBytes, (at + 1) * maxBytes),
      signal,
    );
  const pieces = await inGroups([...Array(parts).keys()], add);
  return pieces.every((piece) => piece !== undefined) ? pieces : undefined;
}

async function inGroups<Item, Value>(items: readonly Item[], work: (item: Item) => Promise<Value>): Promise<Value[]> {
  const limiter = new Limiter(PIECES_AT_ONCE);
  return Promise.all(items.map((item) => limiter.run(() => work(item))));
}

/** As far as `release/` reads the events. Each cluster checks its own part before it acts on one. */
function isWellFormed(events: readonly ReleaseEvent[], hasEnded: boolean): boolean {
  const hasTexts = (value: unknown, ...names: string[]): boolean =>
    names.every((name) => typeof field(value as Json, name) === 'string');
  const every = (list: unknown, test: (item: Json) => boolean): boolean => Array.isArray(list) && list.every(test);
  const isValid = (event: ReleaseEvent): boolean => {
    if (event.is === 'begun') return hasTexts(event, 'id', 'holder', 'actor', 'time');
    if (event.is === 'intent')
      return hasTexts(event, 'cluster', 'place', 'key', 'kind', 'name') && Number.isInteger(event.seq);
    if (event.is === 'deferred') return hasTexts(event.removal, 'kind', 'name', 'id');
    if (event.is === 'decided') return hasTexts(event, 'status') && Array.isArray(event.kept);
    if (event.is !== 'ended') return true;
    const isNamed = (item: Json): boolean => hasTexts(item, 'key', 'kind', 'name');
    return (
      hasTexts(event, 'status') &&
      every(event.results, isNamed) &&
      every(event.objects, (item) => isNamed(item) && isObject(field(item, 'spec')))
    );
  };
  return events[0]?.is === 'begun' && hasEnded === (events.at(-1)?.is === 'ended') && events.every(isValid);
}
