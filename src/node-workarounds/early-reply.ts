// Lets a reply be read from an upstream that answered and closed before the whole request had been written.
// Node destroys a socket as soon as a write to it fails, and with it the reply that waits unread in the kernel.
//
// Needed on: every version.
// Test: "an answer that comes before the body was written" in test/e2e/docker/transparency/faults.test.ts.
// Can go: when net.Socket has an option to keep reading after a failed write.
import type { Duplex } from 'node:stream';

type Callback = (error?: Error | null) => void;

/** A failed write is reported only once all that the peer sent has been read. */
export function readBeforeFailingWrites(socket: Duplex): void {
  const afterReading =
    (done: Callback): Callback =>
    (error) => {
      if (error && socket.readable) socket.once('end', () => done(error));
      else done(error);
    };
  const write = socket._write.bind(socket);
  const writev = socket._writev?.bind(socket);
  socket._write = (chunk, encoding, done) => write(chunk, encoding, afterReading(done));
  if (writev) socket._writev = (chunks, done) => writev(chunks, afterReading(done));
}
