// Every stand, by the name that `npm run soak` takes.
import type { Need } from '../../lab/index.ts';
import { swarmStand } from './swarm.ts';

export const STANDS = { swarm: swarmStand };

export const NEEDS: Record<string, Need[]> = { swarm: ['swarm', 'openssl'] };
