// Every figure that the benchmark holds specgate to. It exits 1 if one is missed.

export interface Bound {
  least?: number;
  most?: number;
  aim?: number;
  unit?: string;
}

/** A rate that was measured on a quiet machine. It fails when it is a quarter lower. */
const rate = (usual: number): Bound => ({ least: usual * 0.75 });
/** A time or a size that was measured on a quiet machine. It fails when it is a quarter higher. */
const cost = (usual: number, unit?: string): Bound => ({ most: usual * 1.25, unit });

export const BOUNDS = {
  // These only catch a regression.
  'Swarm, 16 writers, merge, to direct': rate(1.3),
  'Swarm, 16 writers, --coalesce, to direct': rate(4.67),
  'Swarm, one writer, to direct': rate(0.5),
  'Nomad, 16 writers, merge, to direct': rate(1.18),
  'Nomad, 16 writers, --coalesce, to direct': rate(3.64),
  'inspect, to HAProxy': rate(0.7),
  '1 GiB stream, to HAProxy': rate(0.99),
  'list of 300, to HAProxy': rate(0.85),
  'list of 3000, to HAProxy': rate(0.83),
  'CPU per service in a list of 3000, to one of 300': cost(0.71),
  'one writer beside a poller, to HAProxy': rate(0.42),
  'gRPC, CPU per call, to HAProxy': cost(9.1),
  'time of run -- true, to node -e 0': cost(2.44),
  'the same with a collector that refuses': cost(2.36),
  'time of a stack deploy through a fresh sidecar, to direct': cost(1.63),
  'planned deploy with image look-ups, to direct': cost(0.9),
  'planned deploy over ssh, to direct': cost(1.5),
  'peak memory of a sidecar': cost(109, ' MB'),
  'edits lost through specgate': { most: 0, unit: '' },

  // These are promises.
  'planned deploy of 20 services, to direct': { most: 0.8, aim: 0.55 },
  'planned deploy of 200 services, to direct': { most: 0.4, aim: 0.2 },
  '20 services from a script, to direct': { most: 2.5, aim: 1.5 },
  'wait for 500 pending services': { most: 540, aim: 270, unit: ' KB/s' },
  'wait for 3 services with 600 old tasks': { most: 480, aim: 240, unit: ' KB/s' },
  'wait for 200 Nomad jobs': { most: 25, aim: 10, unit: ' requests/s' },
  "from Swarm's verdict to the exit": { most: 1000, aim: 200, unit: ' ms' },
  "from Nomad's verdict on 200 jobs to the exit": { most: 1000, aim: 200, unit: ' ms' },
  'connections of one Nomad deploy': { most: 10, unit: '' },
  'longest URL, 500 services': { most: 8192, unit: ' bytes' },
  'longest URL, 200 jobs': { most: 8192, unit: ' bytes' },
  'peak memory of a deploy of 500 services': { most: 150, unit: ' MB' },
} satisfies Record<string, Bound>;
