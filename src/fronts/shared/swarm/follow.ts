// Keeps a follower of the cluster's events running, through restarts and while its node is not a manager.
import { setTimeout as sleep } from 'node:timers/promises';
import type { FrontContext } from '../../front.ts';

const MIN_RETRY_MS = 250;
const MAX_RETRY_MS = 15_000;

/**
 * Runs until `stop`. `follow` lasts as long as one stream of events, and calls back once its lists are in the ledger.
 * An upstream that is down is logged only at debug level, and tried again after a pause that doubles.
 */
export async function keepFollowing(
  frontName: string,
  { telemetry: { log }, writes }: Pick<FrontContext, 'telemetry' | 'writes'>,
  stop: AbortSignal,
  follow: (onSeeded: () => void) => Promise<void>,
): Promise<void> {
  let retryMs = MIN_RETRY_MS;
  while (!stop.aborted) {
    const startedAt = performance.now();
    const onSeeded = (): void => {
      writes.records.history?.regainSight(frontName);
      log.debug({ front: frontName }, 'following');
    };
    await follow(onSeeded).catch((error: Error) =>
      log.debug({ front: frontName, cause: error.message }, 'not following'),
    );
    writes.records.history?.loseSight(frontName);
    if (performance.now() - startedAt > MAX_RETRY_MS) retryMs = MIN_RETRY_MS;
    await sleep(retryMs, undefined, { ref: false });
    retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
  }
}
