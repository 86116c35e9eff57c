// Keeps a bug in the sidecar's own code from costing more than the request that met it.

/** A report may throw too, and reporting that without a pause would never end. */
const MIN_REPORT_INTERVAL_MS = 1_000;

/**
 * The relays catch what is thrown while they serve a request, and answer that caller. This is for a throw that still
 * gets past them, from a timer or a promise. Node would end the process, and with it every other caller's connection.
 */
export function surviveUncaughtErrors(report: (error: unknown) => void): void {
  let nextReportAt = 0;
  // Node raises an unhandled rejection as this event too.
  process.on('uncaughtException', (error) => {
    if (performance.now() < nextReportAt) return;
    nextReportAt = performance.now() + MIN_REPORT_INTERVAL_MS;
    report(error);
  });
}

/** Hands an error to `surviveUncaughtErrors`, for code that has no log and must carry on. */
export function reportUncaught(error: unknown): void {
  process.nextTick(() => {
    throw error;
  });
}

/** The same listener, but what it throws goes to `onFault`. */
export function catching<Args extends unknown[]>(
  listener: (...args: Args) => void,
  onFault: (error: unknown) => void,
): (...args: Args) => void {
  return (...args) => {
    try {
      listener(...args);
    } catch (error) {
      onFault(error);
    }
  };
}
