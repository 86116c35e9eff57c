// V8 sizes its heap for a process that has the machine to itself. A sidecar keeps little, and shares a manager.
//
// Needed on: every version.
// Test: test/e2e/docker/transparency/heap.test.ts.
// Can go: when Node's defaults keep the heap small, or its limits can be set in a running process.
import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

/** Each half of the young heap doubles until it is past this, and so stops at 4 MiB. Node allows 16 to 64. */
const YOUNG_BYTES = 3 * 2 ** 20;

export function limitHeap(): void {
  // By default the old heap may grow to four times what is live before it is collected.
  setFlagsFromString('--heap-growing-percent=30');
  const given = [...process.execArgv, process.env.NODE_OPTIONS].join(' ').replaceAll('_', '-');
  if (!given.includes('--max-semi-space-size')) limitYoungHeap();
}

/** V8 reads the young heap's limit only at its start, but its growth factor each time that it grows. */
function limitYoungHeap(): void {
  // Waking other threads to collect so small a heap takes cores from the daemon, for no shorter a pause.
  setFlagsFromString('--no-parallel-scavenge');
  let mayGrow = true;
  const adjust = (): void => {
    const isSmall = youngBytes() < YOUNG_BYTES;
    if (isSmall === mayGrow) return;
    mayGrow = isSmall;
    setFlagsFromString(`--semi-space-growth-factor=${mayGrow ? 2 : 1}`);
  };
  // From Node 24 it starts at the limit, and the very first collection could grow it.
  adjust();
  // V8 shrinks the heap of an idle process, and it must then be able to grow again.
  new PerformanceObserver(adjust).observe({ type: 'gc' });
}

function youngBytes(): number {
  const space = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
  return space ? space.space_used_size + space.space_available_size : 0;
}
