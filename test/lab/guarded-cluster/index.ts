// Every cluster, by the name that `npm run soak` takes.
import type { Need } from '../index.ts';
import type { ClientDriver } from '../client-drivers/client-driver.ts';
import { docker } from '../client-drivers/docker.ts';
import { etcd } from '../client-drivers/etcd.ts';
import { nomad } from '../client-drivers/nomad.ts';
import { swarmkit } from '../client-drivers/swarmkit.ts';
import { etcdCluster } from './etcd.ts';
import { nomadCluster } from './nomad.ts';
import type { Cluster } from './cluster.ts';
import { swarmCluster } from './swarm.ts';

export const CLUSTERS: Record<string, (members?: number) => Promise<Cluster>> = {
  swarm: swarmCluster,
  nomad: (members) => nomadCluster(members, false),
  'nomad-shared': (members) => nomadCluster(members, true),
  etcd: etcdCluster,
};

export const NEEDS: Record<string, Need[]> = {
  swarm: ['swarm', 'openssl'],
  nomad: ['namespace', 'nomad'],
  'nomad-shared': ['namespace', 'nomad'],
  etcd: ['namespace', 'etcd', 'etcdctl'],
};

/** Every front, and a cluster that has it. */
export const FRONTS: [ClientDriver, string][] = [
  [docker, 'swarm'],
  [swarmkit, 'swarm'],
  [nomad, 'nomad'],
  [etcd, 'etcd'],
];
