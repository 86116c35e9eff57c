// Keeps a follower of the cluster's events running, through restarts and while its node is not a manager.
import { setTimeout as sleep } from 'node:timers/promises';
import type { FrontContext } from '../../front.ts';
import type { View } from './objects.ts';
import { ExternalChangeDetector } from './sightings.ts';

const MIN_RETRY_MS = 250;
const MAX_RETRY_MS = 15_000;

export interface Following {
  readonly sightings: ExternalChangeDetector;
  readonly stop: AbortSignal;
  /** To be called once the follower's lists are in the ledger. */
  readonly onSeeded: () => void;
}

/**
 * Runs until `stop`. `follow` lasts as long as one stream of events, and puts what it sees into the ledger in `view`.
 * An upstream that is down is logged only at debug level, and tried again after a pause that doubles.
 */
export async function keepFollowing(
  frontName: string,
  sidecar: FrontContext,
  view: View,
  stop: AbortSignal,
  follow: (following: Following) => Promise<void>,
): Promise<void> {
  const { log } = sidecar.telemetry;
  const sightings = new ExternalChangeDetector(sidecar, frontName, view);
  let retryMs = MIN_RETRY_MS;
  while (!stop.aborted) {
    const startedAt = performance.now();
    const onSeeded = (): void => {
      sidecar.writes.records.history?.regainSight(frontName);
      log.debug({ front: frontName }, 'following');
    };
    await follow({ sightings, stop, onSeeded }).catch((error: Error) =>
      log.debug({ front: frontName, cause: error.message }, 'not following'),
    );
    sidecar.writes.records.history?.loseSight(frontName);
    if (performance.now() - startedAt > MAX_RETRY_MS) retryMs = MIN_RETRY_MS;
    await sleep(retryMs, undefined, { ref: false });
    retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
  }
}
