// Loads a release whose `run` has died, from each place that it wrote to, so that another process can finish it.
import { withTimeout } from '../abort.ts';
import type { Revision } from './archive.ts';
import type { Cluster } from './contract.ts';
import type { Deps } from './deps.ts';
import { clusterAt, type History, relatedPlaces } from './history.ts';
import type { Journal } from './journal.ts';
import { SIBLING_LOCK_MS } from './locks.ts';
import { eventOf, type ReleaseEvent } from './record.ts';
import { Recorder, type RecorderOptions } from './recorder.ts';
import { keepTrying } from './retry.ts';

/** A write whose reply was lost is waited out within this time. */
export const SETTLE_MS = 60_000;

export interface Interrupted {
  readonly recorder: Recorder;
  /** As in `revision 4 of "shop", by ci job 7`. */
  readonly title: string;
  /** Only its wait is left. */
  readonly isComplete: boolean;
}

interface Part {
  readonly history: History;
  readonly revision: Revision;
  readonly events: readonly ReleaseEvent[];
}

/** `history` was listed under the lock. Undefined if the record cannot be read, which has then been reported. */
export async function loadInterrupted(
  history: History,
  options: RecorderOptions,
  deps: Deps,
): Promise<Interrupted | undefined> {
  const { clusters, locks, stop, name } = options;
  const recorder = new Recorder(options, deps);
  const read = async (from: History): Promise<Part | undefined> => {
    const revision = from.unfinished;
    const { cluster } = clusterAt(clusters, from.locks.place);
    const events = revision && (await recorder.persist((signal) => restored(revision, cluster, signal)));
    return events && { history: from, revision, events };
  };
  try {
    const own = await read(history);
    const begun = own && eventOf(own.events, 'begun');
    if (!own || !begun) return undefined;
    await locks.extend(history.locks, stop, SIBLING_LOCK_MS);
    const parts = new Map([[history.locks.place, own]]);
    // The loop also visits the parts that it adds.
    for (const part of parts.values()) {
      for (const place of relatedPlaces(part.events).filter((each) => !parts.has(each))) {
        const store = clusterAt(clusters, place).locks;
        await locks.extend(store, stop, SIBLING_LOCK_MS);
        const found = await read(await recorder.list(store));
        if (found && eventOf(found.events, 'begun')?.id === begun.id) parts.set(place, found);
      }
    }
    const home = parts.get(begun.home ?? history.locks.place);
    const others = [...parts.values()].filter((part) => part !== home);
    // Only the home record may say how far the release had come.
    const writesOf = (part: Part): Part => ({
      ...part,
      events: part.events.filter(({ is }) => !/^(complete|undoing|decided)$/.test(is)),
    });
    await recorder.resume([...(home ? [home] : []), ...others.map(writesOf)]);
    const isComplete = Boolean(eventOf(recorder.events, 'complete')) && !eventOf(recorder.events, 'undoing');
    return {
      recorder,
      isComplete,
      title: `revision ${recorder.revision} of ${JSON.stringify(name)}, by ${begun.actor}`,
    };
  } catch (error) {
    return history.skip(error);
  }
}

/** Asks again after a failed read. False if it is still not known, after `limitMs`, what some write has stored. */
export async function settleWithin(limitMs: number, journal: Journal, { clock }: Deps): Promise<boolean> {
  const settle = async (signal: AbortSignal): Promise<true> => {
    await journal.settle(signal);
    if (journal.changes().some(({ unsettled }) => unsettled.length > 0)) throw new Error('a write is still in doubt');
    return true;
  };
  const { stop, locks } = journal.options;
  const persist = (signal: AbortSignal): Promise<true | undefined> => keepTrying(clock, signal, () => settle(signal));
  return (await withTimeout(limitMs, [stop, locks.lost], persist, clock)) ?? false;
}

/** A record can cause writes only in its own place. */
async function restored(revision: Revision, cluster: Cluster, signal: AbortSignal): Promise<ReleaseEvent[]> {
  const events = await revision.read(signal);
  const { place } = revision.locks;
  const adapters = [cluster, ...(cluster.others ?? [])];
  const isForeign = (event: ReleaseEvent): boolean =>
    'cluster' in event && (event.place !== place || !adapters.some(({ name }) => name === event.cluster));
  if (events.some(isForeign)) throw revision.unreadable('describes writes to another place');
  const result: ReleaseEvent[] = events.filter((event) => !('seq' in event));
  for (const event of events.filter((each) => each.is === 'intent')) {
    const settled = events.find(
      (each): each is ReleaseEvent & { is: 'settled' } => each.is === 'settled' && each.seq === event.seq,
    );
    const [intent, effect] =
      event.cluster === cluster.name
        ? await cluster.restore(event, settled?.effect, signal).catch((error: Error) => {
            throw error instanceof TypeError ? revision.unreadable(`is damaged: ${error.message}`) : error;
          })
        : [event.intent, settled?.effect];
    result.push({ ...event, intent }, ...(settled ? [{ ...settled, effect }] : []));
  }
  return result;
}
