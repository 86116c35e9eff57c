// Every front. A new API is a folder under src/fronts and one line here.

import type { FrontDefinition } from './definition.ts';
import { docker } from './docker/definition.ts';
import { etcd } from './etcd/definition.ts';
import { nomad } from './nomad/definition.ts';
import { s3 } from './s3/definition.ts';
import { swarmkit } from './swarmkit/definition.ts';
import { swift } from './swift/definition.ts';

export const FRONTS: readonly FrontDefinition[] = [docker, swarmkit, nomad, etcd, swift, s3];
