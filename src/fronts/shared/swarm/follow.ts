// Keeps a follower of the cluster's events running, through restarts and while its node is not a manager.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../../telemetry/log.ts';

/** The pause before another try doubles from the first to the second. */
const [MIN_RETRY_MS, MAX_RETRY_MS] = [250, 15_000];

/**
 * Runs until `stop`. `follow` lasts as long as one stream of events, and calls back once its lists are in the ledger.
 * An upstream that is down is nothing to report: it tries again.
 */
export async function keepFollowing(
  front: string,
  log: Logger,
  stop: AbortSignal,
  follow: (onSeeded: () => void) => Promise<void>,
): Promise<void> {
  for (let retryMs = MIN_RETRY_MS; !stop.aborted; retryMs = Math.min(2 * retryMs, MAX_RETRY_MS)) {
    const startedAt = performance.now();
    await follow(() => log.debug({ front }, 'following')).catch((error: Error) =>
      log.debug({ front, cause: error.message }, 'not following'),
    );
    if (performance.now() - startedAt > MAX_RETRY_MS) retryMs = MIN_RETRY_MS;
    await sleep(retryMs, undefined, { ref: false });
  }
}
