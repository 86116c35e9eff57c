// `npm test` runs the project `main`, and `npm run test:long` all others.
import { defineConfig } from 'vitest/config';
import { LongFirst } from './test/lab/long-first.ts';
import { Skips } from './test/lab/skips.ts';

const LONG = [
  // Fault runs and kills.
  'test/robustness/{faults,locks,broken}.test.ts',
  'test/robustness/{deploys/deploys,kills/kills,kills/looking,input/spellings}.test.ts',
  'test/simulation/kills.test.ts',
  'test/e2e/releases/swarm/{bad-links,managers}.test.ts',
  'test/e2e/nomad/stall.test.ts',
  'test/e2e/etcd/{barrier,rolling}.test.ts',
  // Crowds and limits.
  'test/e2e/limits/*.test.ts',
  'test/e2e/{nomad/coalesce,nomad/no-flags,keep/nomad}.test.ts',
  // What is shipped, and what the docs tell people to type.
  'test/e2e/{packaging,docs}/**/*.test.ts',
  'test/demo/demo.test.ts',
  // Corpora, and the clients that are slow to start: Terraform, a browser, and each way of naming a daemon.
  'test/e2e/**/{catalogue,*corpus,terraform,provisioners}.test.ts',
  'test/e2e/s3/clients.test.ts',
  'test/e2e/records/{page*,one-story}.test.ts',
  'test/e2e/{releases/swarm/{clients,unsent},docker/docker-py}.test.ts',
  'test/e2e/cli/{docker-target,unguarded,proxy}.test.ts',
  // These wait for leases to expire, or for slow rollouts.
  'test/e2e/{merge/rollouts,docker/rollout,nomad/rollback,records/swarm,records/nomad}.test.ts',
  'test/e2e/releases/nomad/{verdicts,undo,wait,ten-deploys,meanwhile,by-hand}.test.ts',
  'test/e2e/releases/swarm/{cancel,wait,plan-hazards,by-hand,refused-prune}.test.ts',
  'test/e2e/{swift,s3}/locks.test.ts',
  'test/e2e/releases/**/{lock,recover}.test.ts',
  'test/e2e/releases/locks/*.test.ts',
  'test/e2e/nomad/shared.test.ts',
];

/** The transparency suite also runs the sidecar on newer versions of Node, whose HTTP differs. */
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
      { extends: true, test: { name: 'main', include: ['test/**/*.test.ts'], exclude: LONG } },
      { extends: true, test: { name: 'main-long', include: LONG } },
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
