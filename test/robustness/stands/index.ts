// Every stand, by the name that `npm run soak` takes.
import type { Need } from '../../lab/index.ts';
import type { Dialect } from '../traffic/dialect.ts';
import { docker } from '../traffic/docker.ts';
import { etcd } from '../traffic/etcd.ts';
import { nomad } from '../traffic/nomad.ts';
import { swarmkit } from '../traffic/swarmkit.ts';
import { etcdStand } from './etcd.ts';
import { nomadStand } from './nomad.ts';
import type { Stand } from './stand.ts';
import { swarmStand } from './swarm.ts';

export const STANDS: Record<string, (members?: number) => Promise<Stand>> = {
  swarm: swarmStand,
  nomad: (members) => nomadStand(members, false),
  'nomad-shared': (members) => nomadStand(members, true),
  etcd: etcdStand,
};

export const NEEDS: Record<string, Need[]> = {
  swarm: ['swarm', 'openssl'],
  nomad: ['namespace', 'nomad'],
  'nomad-shared': ['namespace', 'nomad'],
  etcd: ['namespace', 'etcd', 'etcdctl'],
};

/** Every front, and a stand that has it. */
export const FRONTS: [Dialect, string][] = [
  [docker, 'swarm'],
  [swarmkit, 'swarm'],
  [nomad, 'nomad'],
  [etcd, 'etcd'],
];
