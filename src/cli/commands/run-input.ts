// Gives each try of a command the same standard input, without waiting for that input to end.
// A try that found its script already read would do nothing, and exit 0.
import { execFileSync } from 'node:child_process';
import { closeSync, constants, fstatSync, open, openSync, readFileSync, readSync, rmSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { unlessThrown } from '../../unless-thrown.ts';

const MAX_KEPT_BYTES = 64 * 1024 * 1024;
const CHUNK_BYTES = 64 * 1024;
const CALL_MS = 50;
const OWN_INPUT = '/proc/self/fd/0';

export interface RepeatableInput {
  /** Runs one try, with the descriptor that it is to read. */
  feed<T>(run: (stdin: number) => Promise<T>): Promise<T>;
  /** Why another try cannot get the same input. */
  obstacle(): string | undefined;
  giveBack?(): void;
}

/** Undefined for a terminal or /dev/null, which is the same for every try. */
export function repeatableInput(folder: string): RepeatableInput | undefined {
  const stats = fstatSync(0);
  if (stats.isFile()) return new FileInput();
  return stats.isFIFO() || stats.isSocket() ? new PipeInput(join(folder, 'stdin')) : undefined;
}

/** The first try shares our place in the file, so a loop that reads the same file loses nothing. */
class FileInput {
  readonly #start = position();
  #isFirst = true;

  async feed<T>(run: (stdin: number) => Promise<T>): Promise<T> {
    const isUnread = this.#isFirst || position() === this.#start;
    this.#isFirst = false;
    if (isUnread) return run(0);
    const again = openSync(OWN_INPUT, 'r');
    try {
      // Node cannot seek, so it reads up to the place.
      const chunk = Buffer.alloc(CHUNK_BYTES);
      for (let left = this.#start ?? 0, count = 1; left > 0 && count > 0; left -= count)
        count = readSync(again, chunk, 0, Math.min(left, CHUNK_BYTES), null);
      return await run(again);
    } finally {
      closeSync(again);
    }
  }

  obstacle(): string | undefined {
    return this.#start === undefined ? 'its input is a file that cannot be read again here; pipe it in' : undefined;
  }
}

/** Only Linux shows it. */
function position(): number | undefined {
  if (process.platform !== 'linux') return undefined;
  return Number(/^pos:\s*(\d+)/.exec(readFileSync('/proc/self/fdinfo/0', 'utf8'))?.[1]);
}

/** Keeps what it reads, and passes it on through a named pipe, which a command can also open as /dev/stdin. */
class PipeInput {
  readonly #path: string;
  #kept: Buffer[] | undefined = [];
  #keptBytes = 0;
  #hasEnded = false;
  #current: Socket | undefined;
  /** What the last try left unread, if all of that is known. */
  #unread: Buffer | undefined;

  constructor(path: string) {
    this.#path = path;
    const end = (): void => {
      this.#hasEnded = true;
      this.#current?.end();
    };
    process.stdin.pause().on('end', end).on('error', end);
    process.stdin.on('data', (chunk: Buffer) => {
      this.#keptBytes += chunk.length;
      if (this.#keptBytes > MAX_KEPT_BYTES) this.#kept = undefined;
      this.#kept?.push(chunk);
      if (!this.#current?.write(chunk)) process.stdin.pause();
    });
  }

  async feed<T>(run: (stdin: number) => Promise<T>): Promise<T> {
    const { O_RDONLY, O_WRONLY, O_NONBLOCK } = constants;
    execFileSync('mkfifo', ['-m', '600', this.#path]);
    // Opening one end waits for the other, so the first is opened without waiting. It also reads the leftovers.
    const ours = openSync(this.#path, O_RDONLY | O_NONBLOCK);
    const pipe = new Socket({ fd: openSync(this.#path, O_WRONLY), readable: false }).on('error', () => undefined);
    const theirs = openSync(this.#path, O_RDONLY);
    // A command that opens /dev/stdin after the input has ended would wait for ever for a writer, so one keeps calling.
    const call = (): void => open(this.#path, O_WRONLY | O_NONBLOCK, (error, end) => error ?? closeSync(end));
    const calls = setInterval(call, CALL_MS);
    for (const chunk of this.#kept ?? []) pipe.write(chunk);
    if (this.#hasEnded) pipe.end();
    this.#current = pipe.on('drain', () => process.stdin.resume());
    process.stdin.resume();
    try {
      return await run(theirs);
    } finally {
      clearInterval(calls);
      rmSync(this.#path, { force: true });
      process.stdin.pause();
      this.#current = undefined;
      const isAllInPipe = pipe.writableLength === 0;
      pipe.destroy();
      this.#unread = isAllInPipe ? leftovers(ours) : undefined;
      closeSync(ours);
      closeSync(theirs);
    }
  }

  obstacle(): string | undefined {
    return this.#kept ? undefined : `it was given over ${MAX_KEPT_BYTES / 1024 ** 2} MiB of input`;
  }

  /** In `list | while read name; do specgate run ...; done`, the rest of the list was not the command's to take. */
  giveBack(): void {
    const buffered = (process.stdin.read() as Buffer | null) ?? Buffer.alloc(0);
    const unread = Buffer.concat([this.#unread ?? Buffer.alloc(0), buffered]);
    if (unread.length === 0 || process.platform !== 'linux' || !fstatSync(0).isFIFO()) return;
    const back = openSync(OWN_INPUT, constants.O_WRONLY | constants.O_NONBLOCK);
    writeSync(back, unread);
    closeSync(back);
  }
}

function leftovers(descriptor: number): Buffer {
  const buffer = Buffer.alloc(CHUNK_BYTES);
  // The read throws if the pipe is empty.
  return buffer.subarray(0, unlessThrown(() => readSync(descriptor, buffer)) ?? 0);
}
