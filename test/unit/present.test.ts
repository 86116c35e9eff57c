// The page has no login, so a cause is shown there without what a health check printed.
import { expect, test } from 'vitest';
import { withoutOutput } from '../../src/clusters/present.ts';

const TASK = '(task s1l66t3oxswz on manager)';
const ALLOCATION = '(allocation 11686733 on node client)';

test.each([
  [`task: non-zero exit (7), 3 times ${TASK}`, `task: non-zero exit (7), 3 times ${TASK}`],
  [
    `unhealthy container: its health check failed with exit code 1: private (text), 3 times ${TASK}`,
    `unhealthy container: its health check failed with exit code 1, 3 times ${TASK}`,
  ],
  [`0 of 1 running; its health check failed with private ${TASK}`, `0 of 1 running; its health check failed ${TASK}`],
  [`check "alive" fails: status 500: private ${ALLOCATION}`, `check "alive" fails: status 500 ${ALLOCATION}`],
  [`check "alive" fails: private ${ALLOCATION}; Failed due to progress deadline`, 'check "alive" fails'],
])('%s', (cause, shown) => expect(withoutOutput(cause)).toBe(shown));
