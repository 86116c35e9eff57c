// Says whose code a sidecar's CPU time went to, from the profiles that `node --cpu-prof` leaves.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** A sample belongs to the first owner that matches the file and name of the function that was running. */
const OWNERS: [string, RegExp][] = [
  ['garbage collection', /^ \(garbage collector\)/],
  ['system calls and native code', /^ /],
  ["Node's HTTP and streams", /^node:/],
  ['spans, metrics and logs', /node_modules\/(@opentelemetry|pino|sonic-boom)|dist\/telemetry\//],
  ['the guard and its merge', /dist\/guard\//],
  ['the front: parsing and comparing specs', /dist\/fronts\//],
  ['the relay, and the rest', /./],
];
export const OWNER_NAMES = OWNERS.map(([name]) => name);

function shares(file: string) {
  const { nodes, samples } = JSON.parse(readFileSync(file, 'utf8'));
  const places = new Map<number, string>(
    nodes.map(({ id, callFrame }) => [id, `${callFrame.url} ${callFrame.functionName}`]),
  );
  // The first half holds the start and the warm-up.
  const busy = (samples as number[])
    .slice(samples.length / 2)
    .map((id) => places.get(id))
    .filter((place) => place !== ' (idle)');
  const owners = busy.map((place) => OWNERS.findIndex(([, pattern]) => pattern.test(place)));
  return OWNERS.map((_, i) => owners.filter((owner) => owner === i).length / owners.length);
}

export function startProfiles() {
  // Outside the lab's folders: a profile is written as its process ends, and those are removed along with it.
  const dir = mkdtempSync(join(tmpdir(), 'specgate-profiles-'));
  return {
    nodeArgs: ['--cpu-prof', `--cpu-prof-dir=${dir}`],
    /** By process id, the share of each owner. */
    finish() {
      const all = readdirSync(dir).map((name) => [Number(name.split('.')[3]), shares(join(dir, name))] as const);
      rmSync(dir, { recursive: true });
      return new Map(all);
    },
  };
}
