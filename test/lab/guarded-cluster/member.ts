// One member of a cluster: a daemon, a tap on each of its APIs, and a sidecar in front of the taps.
import { join } from 'node:path';
import { defer, freePort, type Sidecar, startSidecar, tempDir, usage } from '../index.ts';
import { startTap, type Recorder } from './tap.ts';
import type { Via } from './history.ts';
import type { TappedApi } from '../client-drivers/client-driver.ts';
import { transport } from '../client-drivers/transport.ts';
import { MAX_ATTEMPTS, WRITE_TIMEOUT_MS } from './cluster.ts';

export type Member = Awaited<ReturnType<typeof startMember>>;

export interface Daemon {
  kill(): Promise<unknown>;
  boot(): unknown;
}

export async function startMember(
  index: number,
  daemon: Daemon,
  apis: [driver: TappedApi, upstream: string][],
  flags: string[],
  env: NodeJS.ProcessEnv,
) {
  const recorder: Recorder = { member: index, sent() {}, readFailed() {}, reset() {}, locked() {} };
  const fronts = await Promise.all(
    apis.map(async ([driver, upstream]) => {
      const tap = await startTap(driver, upstream, recorder);
      const listen = upstream.startsWith('unix:')
        ? `unix://${join(tempDir(), 'specgate.sock')}`
        : `http://127.0.0.1:${await freePort()}`;
      const [direct, guarded] = [upstream, listen].map((url) => transport(driver.protocol, url));
      const args = [`--${driver.front}-listen`, listen, `--${driver.front}-upstream`, tap.url];
      return { driver, tap, upstream, listen, direct, guarded, args };
    }),
  );
  const limits = ['--write-timeout', `${WRITE_TIMEOUT_MS}ms`, '--max-attempts', String(MAX_ATTEMPTS)];
  const args = [...fronts.flatMap((front) => front.args), ...limits, ...flags];
  const front = (driver: TappedApi) => fronts.find((each) => each.driver.front === driver.front);
  const errors: string[] = [];
  let sidecar: Sidecar;
  let life = 0;

  /** Keeps the errors, and drops the rest of a log that would grow for as long as the run lasts. */
  const sift = () => {
    const lines = sidecar.stderr.split('\n');
    sidecar.stderr = lines.pop();
    errors.push(...lines.filter((line) => !/^\{.*"level":"(info|warn)"/.test(line)));
    if (!sidecar.isRunning()) errors.push(`the sidecar of member ${index} ended by itself`);
  };

  const member = {
    index,
    daemon,
    taps: fronts.map(({ tap }) => tap),
    /** Whoever records a history sets its functions. */
    recorder,
    via: ({ front }: TappedApi): Via => ({ front, member: index, life }),
    front,
    transport: (driver: TappedApi, bypass: boolean) => front(driver)[bypass ? 'direct' : 'guarded'],
    /** `main` is another build to run in place of the product's, and `more` flags override the cluster's. */
    async startSidecar({ main = undefined as string, more = [] as string[], moreEnv = {} } = {}) {
      sidecar = await startSidecar([...args, ...more], { env: { ...env, ...moreEnv }, main, kept: true });
      return sidecar;
    },
    async killSidecar() {
      sift();
      await sidecar.stop('SIGKILL');
      for (const tap of member.taps) tap.orphan('sidecar killed');
      life++;
    },
    async pauseSidecar(until: () => Promise<unknown>) {
      const { child } = sidecar;
      child.kill('SIGSTOP');
      await until().finally(() => child.kill('SIGCONT'));
    },
    /** `liveMiB` and `steadyMiB` come from test/robustness/live-heap.js. */
    usage() {
      const [liveMiB, steadyMiB] = (sidecar.stdout.split('\n').at(-2) ?? '0 0').split(' ').map(Number);
      return { ...usage(sidecar.pid), liveMiB, steadyMiB };
    },
    /** What the sidecar has logged as an error or printed in a crash. */
    errors() {
      sift();
      return errors.splice(0);
    },
  };
  defer(() => sidecar?.stop('SIGKILL'));
  await member.startSidecar();
  return member;
}
