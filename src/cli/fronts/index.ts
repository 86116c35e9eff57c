// Every front. A new API is a folder under src/fronts and one entry here.
import { docker } from './docker.ts';
import type { FrontEntry } from './entry.ts';
import { etcd } from './etcd.ts';
import { nomad } from './nomad.ts';
import { swarmkit } from './swarmkit.ts';

export const FRONTS: readonly FrontEntry[] = [docker, swarmkit, nomad, etcd];
