// The garbage collector of the test's own process.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
export const collectGarbage: () => void = runInNewContext('gc');

export function liveHeapBytes() {
  collectGarbage();
  return process.memoryUsage().heapUsed;
}
