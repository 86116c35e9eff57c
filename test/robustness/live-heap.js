// Loaded into a sidecar by the soak. RSS follows the collector's moods, so this prints two steadier figures, in MiB:
// what survives a collection, and what is resident outside the young heap, which V8 resizes with the load.
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');
const mib = (bytes) => (bytes / 2 ** 20).toFixed(1);
let live = 0;

setInterval(() => {
  collect();
  const { heapUsed, external } = process.memoryUsage();
  live = heapUsed + external;
}, 15_000).unref();

setInterval(() => {
  const young = getHeapSpaceStatistics().find((space) => space.space_name === 'new_space').physical_space_size;
  console.log(mib(live), mib(process.memoryUsage.rss() - young));
}, 1000).unref();
