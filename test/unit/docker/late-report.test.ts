import { expect, test } from 'vitest';
import { RolloutJudge } from '../../../src/clusters/swarm/judge.ts';

const time = (ms: number) => new Date(1.8e12 + ms).toISOString();

/** For how long a task that took `startMs` to start must be seen running before its service passes. */
function proofMs(monitorMs: number, startMs: number) {
  const TaskTemplate = { ContainerSpec: { Image: 'shop' } };
  const Spec = { TaskTemplate, Mode: { Replicated: { Replicas: 1 } }, UpdateConfig: { Monitor: monitorMs * 1e6 } };
  const service = { ID: 'web', Spec, UpdatedAt: time(0) };
  const times = { CreatedAt: time(0), UpdatedAt: time(startMs) };
  const task = {
    ID: 'one',
    Slot: 1,
    Spec: TaskTemplate,
    DesiredState: 'running',
    Status: { State: 'running' },
    ...times,
  };
  const judge = new RolloutJudge({ stored: Spec, updates: [] });
  for (let ms = 0; ms < 60_000; ms += 100) {
    const reading: any = { service, tasks: [task], nodes: [], checks: {}, startedAt: ms, endedAt: ms };
    if (judge.judge(reading, false).state === 'healthy') return ms;
  }
}

// On a busy node, a task that exited at once took 2.7 s to start, and showed as running for 1.5 s.
test.each([
  [1_000, 2_700, 2_700],
  [1_000, 400, 1_000],
  [1_000, 40_000, 5_000],
  [5_000, 40_000, 5_000],
  [20_000, 2_700, 20_000],
])('with a monitor of %i ms, a task that took %i ms to start must last %i ms', (monitorMs, startMs, expected) => {
  expect(proofMs(monitorMs, startMs)).toBe(expected);
});
