// Each limit on each front, against the real upstream and under a memory cap.
import { onEveryFront } from '../../lab/guarded-cluster/single.ts';
import { bodies } from './bodies.ts';
import { connections } from './connections.ts';
import { guard } from './guard.ts';

onEveryFront('limits', (start, driver) => {
  for (const declare of [bodies, guard, connections]) declare(start, driver);
});
