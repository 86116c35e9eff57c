// What counts as an order to stop a deploy, and what as an order not to wait for its undo.
import { isCi } from '../terminal.ts';
import { IGNORES_SIGHUP } from './run-child.ts';

const STOP_SIGNALS: readonly NodeJS.Signals[] = IGNORES_SIGHUP
  ? ['SIGINT', 'SIGTERM']
  : ['SIGINT', 'SIGTERM', 'SIGHUP'];
/** A wrapper such as npm or `timeout` repeats a signal well within this time. A person who means it takes longer. */
const ECHO_MS = 750;
const PARENT_POLL_MS = 200;
/** Read as this module loads, since the parent may die at any time. */
const PARENT = process.ppid;

/** One cancel arrives as any number of signals. Only a Ctrl-C that follows them after a pause is a new order. */
export function listenForStops(env: NodeJS.ProcessEnv): { readonly stop: AbortSignal; readonly abandon: AbortSignal } {
  const stop = new AbortController();
  const abandon = new AbortController();
  let stoppedAt = Infinity;
  for (const signal of STOP_SIGNALS) {
    process.on(signal, () => {
      if (signal === 'SIGINT' && performance.now() - stoppedAt > ECHO_MS) abandon.abort(signal);
      stoppedAt = Math.min(stoppedAt, performance.now());
      stop.abort(signal);
    });
  }
  // GitHub Actions signals only the step's shell. A signal to ourselves reaches the command too, as any other does.
  if (isCi(env) && !IGNORES_SIGHUP) {
    const poll = setInterval(() => {
      if (process.ppid === PARENT) return;
      clearInterval(poll);
      if (!stop.signal.aborted) process.kill(process.pid, 'SIGTERM');
    }, PARENT_POLL_MS).unref();
  }
  return { stop: stop.signal, abandon: abandon.signal };
}
