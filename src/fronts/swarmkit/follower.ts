// Keeps the ledger up with the cluster's services and nodes, so that a version read elsewhere is usually known.
import { WatchRequest } from '../../generated/swarmkit/watch.ts';
import { NO_BYTES } from '../../relay/sockets.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import type { Following } from '../shared/swarm/follow.ts';
import { type Control, PLAIN } from './bases.ts';
import { CONTROL, KINDS, WATCH } from './kinds.ts';
import { sightEvents, sightList } from './records.ts';

const FOLLOWED = [KINDS.service, KINDS.node];
const EVERY_ACTION = 7;
// The watch never sets resume_from: cancelling a resumed watch can leave a goroutine blocked in the daemon for good.
const REQUEST = WatchRequest.encode({
  entries: FOLLOWED.map(({ name }) => ({ kind: name, action: EVERY_ACTION })),
}).finish();
const LIST_TIMEOUT_MS = 60_000;
/** A watch on a connection that has stalled looks like a quiet cluster, so none is kept for longer than this. */
const WATCH_MS = 10 * 60_000;

/** One watch, from its start to its end. It always rejects, with the cause. */
export async function watchOnce({ client, bases }: Control, { sightings, stop, onSeeded }: Following): Promise<void> {
  const ended = new AbortController();
  const end = (cause?: unknown): void => ended.abort(cause);
  const seed = async (): Promise<void> => {
    for (const kind of FOLLOWED) {
      const signal = AbortSignal.timeout(LIST_TIMEOUT_MS);
      const list = await client.read(`${CONTROL}/List${kind.title}s`, NO_BYTES, { signal });
      bases.record(kind, PLAIN, 'bulk', list);
      unlessThrown(() => sightList(sightings, bases, kind, list));
    }
    onSeeded();
  };
  let seeding: Promise<void> | undefined;
  const onMessage = (message: Buffer): void => {
    // SwarmKit's first message confirms the watch. The lists are read only then, so that no change falls between the
    // two.
    seeding ??= seed().catch(end);
    bases.recordEvents(message);
    unlessThrown(() => sightEvents(sightings, bases, message));
  };
  stop.addEventListener('abort', end);
  const renewal = setTimeout(() => end(new Error('the watch is renewed')), WATCH_MS).unref();
  const { details } = await client.stream(WATCH, REQUEST, onMessage, { signal: ended.signal });
  clearTimeout(renewal);
  stop.removeEventListener('abort', end);
  throw ended.signal.reason instanceof Error ? ended.signal.reason : new Error(details);
}
