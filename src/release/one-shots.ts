// Any write to a job stops its running task. So a deploy lets a migration of an earlier one finish first.
import { sleep, withTimeout } from '../abort.ts';
import { NotSent } from '../guard/contract.ts';
import type { Deps } from './deps.ts';
import type { Subject } from './record.ts';
import { keepTrying } from './retry.ts';
import { LONG_WAIT_MS, subjectOf } from './verdicts.ts';

const POLL_MS = 500;

export async function awaitOneShot(
  object: Subject,
  isRunning: (signal: AbortSignal) => Promise<boolean>,
  { capMs, stops }: { readonly capMs: number | undefined; readonly stops: readonly AbortSignal[] },
  { clock, progress }: Deps,
): Promise<void> {
  const subject = subjectOf(object);
  let obstacle = `${subject} runs once and has not ended, and this write would stop it`;
  const onError = ({ message }: Error): void => {
    obstacle = `cannot tell whether ${subject} is still running: ${message}`;
  };
  const ends = async (signal: AbortSignal): Promise<boolean> => {
    for (let tries = 0; !signal.aborted; tries++) {
      const running = await keepTrying(clock, signal, () => isRunning(signal), onError).catch(onError);
      if (running !== true) return running === false;
      if (tries === 0) progress.say(`${subject} runs once and has not ended; the write to it waits until it has`);
      await sleep(clock, POLL_MS, signal);
    }
    return false;
  };
  if (!(await withTimeout(capMs ?? LONG_WAIT_MS, stops, ends, clock))) throw new NotSent('cannot-record', obstacle);
}
