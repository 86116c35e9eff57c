// Loaded into a sidecar by the soak. RSS follows the collector's moods, so this prints the MiB that survive a collection.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');
setInterval(() => {
  collect();
  const { heapUsed, external } = process.memoryUsage();
  console.log(((heapUsed + external) / 2 ** 20).toFixed(1));
}, 15_000).unref();
