// Whether a sidecar's memory and descriptors stay flat through a long run.

export interface Sample {
  at: number;
  rssMiB: number;
  /** Resident, less V8's young heap. */
  steadyMiB: number;
  /** What survives a garbage collection. */
  liveMiB: number;
  descriptors: number;
}

/** Until then the heap and the ledger are still filling. */
const SHORTEST_RUN_MS = 9 * 60_000;
const ALLOWED = {
  // It includes the young heap, which swings by 32 MiB.
  rssMiB: (earlier: number) => 1.15 * earlier + 32,
  steadyMiB: (earlier: number) => 1.15 * earlier,
  liveMiB: (earlier: number) => 1.15 * earlier,
  descriptors: (earlier: number) => earlier + 16,
};

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The medians of each quarter of a run. The last may not be much above the second. */
export function growth(samples: Sample[]) {
  const size = samples.length / 4;
  const quarters = [0, 1, 2, 3].map((i) => {
    const part = samples.slice(Math.floor(i * size), Math.floor((i + 1) * size));
    return Object.fromEntries(Object.keys(ALLOWED).map((name) => [name, median(part.map((sample) => sample[name]))]));
  });
  const longEnough = samples.length > 0 && samples.at(-1).at - samples[0].at >= SHORTEST_RUN_MS;
  const problems = Object.entries(ALLOWED)
    .filter(([name, allowed]) => longEnough && quarters[3][name] > allowed(quarters[1][name]))
    .map(([name]) => `${name} grew from ${quarters[1][name]} to ${quarters[3][name]}`);
  return { quarters, problems };
}
