// Every test runs on this Node. The transparency suite also runs the sidecar on newer ones, whose HTTP differs.
import { defineConfig } from 'vitest/config';
import { LongFirst } from './test/lab/long-first.ts';
import { Skips } from './test/lab/skips.ts';

const onNode = (name: string) => ({
  extends: true as const,
  test: { name, include: ['test/e2e/**/transparency/*.test.ts'], env: { LAB_NODE: name } },
});

export default defineConfig({
  test: {
    setupFiles: ['test/lab/setup.ts'],
    reporters: ['default', new Skips()],
    // Tests wait for conditions, so these only bound a failure.
    testTimeout: 90_000,
    hookTimeout: 90_000,
    // Much of the time goes to waiting for daemons, so three files run at once even on two cores.
    maxWorkers: 3,
    sequence: { sequencer: LongFirst },
    projects: [
      { extends: true, test: { name: 'main', include: ['test/**/*.test.ts'] } },
      onNode('node-22'),
      onNode('node-24'),
      onNode('node-26'),
      {
        extends: true,
        test: {
          name: 'dockerd-26',
          include: ['test/e2e/releases/swarm/catalogue.test.ts'],
          env: { LAB_DOCKERD: 'dockerd-26' },
        },
      },
      {
        extends: true,
        test: { name: 'etcd-3.5', include: ['test/e2e/etcd/**/*.test.ts'], env: { LAB_ETCD: 'etcd-3.5' } },
      },
    ],
  },
});
