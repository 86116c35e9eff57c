// Standard error for messages to the user. A direct write would stop the whole process while nobody reads, and with it
// the renewals of a deploy's lock, so another thread writes.
import { write } from 'node:fs';
import { Writable } from 'node:stream';

const STDERR = 2;
const RETRY_MS = 20;

export const stderr = new Writable({ write: (chunk: Buffer, _encoding, done) => writeAll(chunk, done) });

/** Call it before the process ends. */
export function flushStderr(): Promise<unknown> {
  return new Promise((resolve) => stderr.write('', resolve));
}

/** A closed terminal loses the text, and must not end the process in the middle of an undo. */
function writeAll(bytes: Buffer, done: () => void): void {
  if (bytes.length === 0) return done();
  write(STDERR, bytes, (error, count) => {
    if (error?.code === 'EAGAIN') setTimeout(writeAll, RETRY_MS, bytes, done);
    else if (error) done();
    else writeAll(bytes.subarray(count), done);
  });
}
