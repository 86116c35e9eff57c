// One seed, from its choice of a workload to the checker's findings.
import { simulateDeploys } from './deploys.ts';
import { simulateStateLocks } from './state-locks.ts';
import { type Findings, World } from './world.ts';
import { simulateWrites } from './writes.ts';

const WORKLOADS = {
  swarm: (world: World) => simulateWrites(world, true),
  nomad: (world: World) => simulateWrites(world, false),
  swift: simulateStateLocks,
  deploys: simulateDeploys,
};
const WRITES = ['swarm', 'nomad', 'swarm', 'swarm', 'nomad', 'swarm', 'swarm'] as const;
const ROTA = [...WRITES, 'swift', ...WRITES, 'deploys'] as const;

export const workloadOf = (seed: number) => ROTA[seed % ROTA.length];

/** Seeds must run one after another in a process, since they share the platform. */
export async function simulate(seed: number) {
  const world = new World(seed);
  const workload = workloadOf(seed);
  const findings = await WORKLOADS[workload](world).catch(
    (error): Findings => ({
      violations: [{ kind: 'crash', detail: String(error.stack) }],
      excused: [],
      counts: {},
      histories: [],
    }),
  );
  return { seed, workload, ...findings, faults: world.faults, outcomes: world.outcomes, trace: world.trace };
}

export type Result = Awaited<ReturnType<typeof simulate>>;
