// The next deploy takes over an interrupted release, so that the cluster does not roll back only to roll forward again.
import { withTimeout } from '../abort.ts';
import type { Tracked } from './contract.ts';
import { type Deps, quietly } from './deps.ts';
import { endingOf } from './ending.ts';
import type { History } from './history.ts';
import { loadInterrupted } from './interrupted.ts';
import { Journal } from './journal.ts';
import { eventOf, type ReleaseEvent } from './record.ts';
import type { RecorderOptions } from './recorder.ts';
import { hasFailed, isAwaited, NOTHING } from './report.ts';
import { awaitRollouts } from './wait.ts';

/** A release that had nothing left but its wait gets this long to show that it is healthy. */
const HEALTH_MS = 30_000;
/** A write whose reply was lost is waited out within this time. */
const SETTLE_MS = 60_000;

/** Resolves to the events of the changes that become part of the new release. */
export async function adopt(history: History, options: RecorderOptions, deps: Deps): Promise<ReleaseEvent[]> {
  const interrupted = await loadInterrupted(history, options, deps);
  if (!interrupted) return [];
  const { recorder, title, isComplete } = interrupted;
  const { clusters, locks, stop } = options;
  const journal = new Journal({ clusters, locks, stop, store: recorder, undoes: true, capMs: undefined }, deps);
  deps.progress.say(`${title}, was interrupted; looking at what it left`);
  await withTimeout(SETTLE_MS, [stop], (signal) => journal.settle(signal), deps.clock);
  const changes = journal.changes();
  const live = changes.filter(isAwaited);

  const decided = eventOf(recorder.events, 'decided');
  const wait = { capMs: HEALTH_MS, stops: [stop, locks.lost], failFast: true };
  const rollouts = isComplete && !decided ? await awaitRollouts(live, wait, quietly(deps)) : [];
  const report = { ...NOTHING, changes, rollouts };
  if (decided || (isComplete && !hasFailed(report))) {
    const ending = endingOf(report, journal, decided);
    await recorder.end({ ...ending, recoveredBy: options.begun.actor });
    await recorder.tidied;
    deps.progress.say(`${title}, is now marked as ${ending.status}`);
    return [];
  }

  // What a person or the cluster has replaced since is no longer that release's.
  const isReplaced = async ({ watch }: Tracked): Promise<boolean> => {
    const { state } = await recorder.persist((signal) => watch.look(true, signal));
    return state === 'replaced' || state === 'rolled back';
  };
  const dropped = new Set(
    await Promise.all(live.map(async (change) => ((await isReplaced(change)) ? change.key : undefined))),
  );
  const kept = new Set(
    changes.filter(({ key, action }) => action !== 'unchanged' && !dropped.has(key)).map(({ key }) => key),
  );
  const seqs = new Set(
    recorder.events.flatMap((event) => (event.is === 'intent' && kept.has(event.key) ? event.seq : [])),
  );
  if (kept.size > 0) deps.progress.say('its changes become part of this release, so an undo goes back to before both');
  return recorder.events.filter((event) => 'seq' in event && seqs.has(event.seq));
}
