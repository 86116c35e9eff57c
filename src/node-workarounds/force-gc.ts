// Frees buffers that the relay has passed on. Node allocates one for every read, outside the heap, and V8 lets 32 to
// 128 MB of dead ones gather before it collects for their sake. No flag lowers that on every version of Node.
//
// Needed on: every version.
// Test: test/e2e/docker/transparency/memory.test.ts and test/e2e/limits/crowds.test.ts.
// Can go: when those tests pass without it.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** The buffers are all young, and a collection of the young heap costs far less than copying this much. */
const COLLECT_AFTER_BYTES = 4 * 2 ** 20;

/** Buffers that were gathered into one this large have grown old, and only a full collection frees them. */
const OLD_BYTES = 4 * 2 ** 20;
const COLLECT_ALL_AFTER_BYTES = 32 * 2 ** 20;

let collect: ((options?: { type: 'minor' }) => void) | undefined;
let passedBytes = 0;
let releasedBytes = 0;

/** A listener for `data` on whatever is relayed as a stream. */
export function collectRelayedBuffers(chunk: Buffer): void {
  passedBytes += chunk.length;
  if (passedBytes < COLLECT_AFTER_BYTES) return;
  passedBytes = 0;
  collect ??= collector();
  collect({ type: 'minor' });
}

/** For a body or a reply that was held whole, and is no longer needed. */
export function collectReleasedBuffers(bytes: number): void {
  if (bytes < OLD_BYTES) return;
  releasedBytes += bytes;
  if (releasedBytes < COLLECT_ALL_AFTER_BYTES) return;
  releasedBytes = 0;
  // Its last user is still on the stack.
  setImmediate(() => (collect ??= collector())());
}

/** V8 gives `gc` only to contexts that are made after the flag is set. */
function collector(): NonNullable<typeof collect> {
  setFlagsFromString('--expose-gc');
  return runInNewContext('gc') as NonNullable<typeof collect>;
}
