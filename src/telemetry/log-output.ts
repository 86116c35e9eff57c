// Writes log lines without ever waiting. What the output does not take is kept up to a limit, and the rest is dropped.
// pino's own destination will not do: it retries a full disk or a full pipe for ever when the process exits.
import { constants, fstatSync, openSync, writeSync } from 'node:fs';
import { isatty } from 'node:tty';

const MAX_UNWRITTEN_BYTES = 4 * 1024 * 1024;
/** A reader that is behind soon makes room. A full disk or a closed pipe does not. */
const RETRY_MS = { busy: 10, failed: 1_000 };
/** How long an exit waits for a reader that is behind. */
const EXIT_WAIT_MS = 1_000;
const STDERR = 2;

type Progress = 'written' | 'busy' | 'failed';

export class LogOutput {
  dropped = 0;
  readonly #descriptor = nonBlockingStderr();
  readonly #onResume: (dropped: number) => void;
  readonly #unwritten: Buffer[] = [];
  #unwrittenBytes = 0;
  #reported = 0;

  /** `onResume` hears how many lines were dropped, once the output has caught up. */
  constructor(onResume: (dropped: number) => void) {
    this.#onResume = onResume;
    process.on('exit', () => this.#finish());
  }

  write(line: string): void {
    const isBehind = this.#unwritten.length > 0;
    if (isBehind && this.#unwrittenBytes + Buffer.byteLength(line) > MAX_UNWRITTEN_BYTES) {
      this.dropped++;
      return;
    }
    const bytes = Buffer.from(line);
    this.#unwritten.push(bytes);
    this.#unwrittenBytes += bytes.length;
    if (!isBehind) this.#writeOrRetry();
  }

  #writeOrRetry(): void {
    const progress = this.#writeUnwritten();
    if (progress !== 'written') setTimeout(() => this.#writeOrRetry(), RETRY_MS[progress]).unref();
  }

  #writeUnwritten(): Progress {
    for (let bytes = this.#unwritten[0]; bytes; bytes = this.#unwritten[0]) {
      try {
        const count = writeSync(this.#descriptor, bytes);
        this.#unwrittenBytes -= count;
        if (count < bytes.length) this.#unwritten[0] = bytes.subarray(count);
        else this.#unwritten.shift();
      } catch (error) {
        return (error as NodeJS.ErrnoException).code === 'EAGAIN' ? 'busy' : 'failed';
      }
    }
    const unreported = this.dropped - this.#reported;
    this.#reported = this.dropped;
    if (unreported > 0) this.#onResume(unreported);
    return 'written';
  }

  /** No timer runs during an exit, so the pauses between tries block the thread. */
  #finish(): void {
    const giveUpAt = performance.now() + EXIT_WAIT_MS;
    const neverSet = new Int32Array(new SharedArrayBuffer(4));
    while (this.#unwritten.length > 0 && this.#writeUnwritten() !== 'failed' && performance.now() < giveUpAt) {
      Atomics.wait(neverSet, 0, 0, RETRY_MS.busy);
    }
  }
}

/**
 * Node writes to a terminal in blocking mode, and starting a child puts a shared pipe in that mode too. On Linux, opening
 * either again gives a descriptor with a mode of its own.
 */
function nonBlockingStderr(): number {
  try {
    if (isatty(STDERR) || fstatSync(STDERR).isFIFO()) {
      return openSync(`/proc/self/fd/${STDERR}`, constants.O_WRONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
    }
  } catch {
    // There is no /proc, or the pipe belongs to another user.
  }
  // The first use of process.stderr makes a pipe or a socket non-blocking.
  return process.stderr.fd;
}
