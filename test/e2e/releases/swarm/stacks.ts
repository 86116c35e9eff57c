// Stacks with running tasks, and `specgate run` around their deploys.
// Nothing here registers a clean-up while a test runs, so the tests that use it may be concurrent.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  type Api,
  docker,
  IMAGE,
  type Options,
  type Process,
  program,
  SPECGATE,
  type Swarm,
  start,
  startSwarm,
  tempDir,
  unique,
  waitFor,
} from '../../../lab/index.ts';

/** Long enough for Swarm to hear of a crash on a busy machine. A rollout that fails does not wait it out. */
export const WATCHFUL = { monitor: '60s' };
export const CRASH = ['sh', '-c', 'exit 7'];
export const CRASH_ERROR = 'task: non-zero exit (7)';

/** A service of a stack file. Its tasks show the release in their environment. */
export function service(release: string, { deploy = {}, ...rest }: Record<string, any> = {}) {
  const quick = { monitor: '100ms' };
  return {
    image: IMAGE,
    command: ['sleep', '86400'],
    environment: { RELEASE: release },
    stop_grace_period: '1ms',
    networks: ['host'],
    deploy: { update_config: quick, rollback_config: quick, restart_policy: { delay: '100ms' }, ...deploy },
    ...rest,
  };
}

export const crashing = (release: string, update = {}) =>
  service(release, { command: CRASH, deploy: { update_config: { ...WATCHFUL, ...update } } });

/** It has no task, so its rollout passes at once. */
export const idle = (release: string, { deploy = {}, ...rest }: Record<string, any> = {}) =>
  service(release, { ...rest, deploy: { replicas: 0, ...deploy } });

/** Adds flags to a stack's command. */
export const withFlags = (command: string[], ...flags: string[]) => command.toSpliced(3, 0, ...flags);

export function expectExit<T extends { code: number; stderr: string }>(result: T, code: number): T {
  expect(result.code, result.stderr).toBe(code);
  return result;
}

const releaseIn = ({ ContainerSpec }) => ContainerSpec.Env?.find((entry) => entry.startsWith('RELEASE='))?.slice(8);

export type Stack = ReturnType<typeof stack>;

export function useStacks(startCluster: () => Promise<Pick<Swarm, 'api' | 'host'>> = startSwarm) {
  const started: Process[] = [];
  const lab = {
    swarm: undefined as Swarm,
    dir: '',
    /** Starts `specgate ARGS` against the Swarm. */
    start(args: string[], options: Options = {}) {
      const env = { DOCKER_HOST: lab.swarm.host, TMPDIR: lab.dir, ...options.env };
      const child = start(process.execPath, [SPECGATE, ...args], { input: '', ...options, env, kept: true });
      started.push(child);
      return child;
    },
    specgate: (args: string[], options?: Options) => ended(lab.start(args, options)),
    run: (flags: string[], command: string[], options?: Options) =>
      lab.specgate(['run', ...flags, '--', ...command], options),
    docker: (...args: string[]) => docker(lab.swarm.host).must(args, { kept: true }),
    stack: () => stack(lab, lab.swarm.api),
    /** A concurrent test with a stack of its own. */
    scenario: (name: string, body: (stack: Stack) => Promise<void>) =>
      test.concurrent(name, { timeout: 180_000 }, async () => {
        const own = lab.stack();
        await body(own).finally(own.remove);
      }),
  };
  beforeAll(async () => {
    lab.dir = tempDir();
    lab.swarm = (await startCluster()) as Swarm;
  }, 180_000);
  afterAll(async () => {
    await Promise.all(started.map((child) => child.stop('SIGKILL')));
  });
  return lab;
}

export async function ended(child: Process) {
  const code = await child.exited;
  return { code, stdout: child.stdout, stderr: child.stderr };
}

/** Words for `sh -c`. */
export const shell = (...commands: (string | string[])[]) => [
  'sh',
  '-ec',
  commands.map((words) => (Array.isArray(words) ? words.map((word) => `'${word}'`).join(' ') : words)).join('\n'),
];

function stack(lab, api: Api) {
  const name = unique('shop');
  const filters = encodeURIComponent(JSON.stringify({ label: [`com.docker.stack.namespace=${name}`] }));
  const services = (): Promise<any[]> => api.read(`/services?filters=${filters}`);
  const short = ({ Spec }) => Spec.Name.slice(name.length + 1);
  const self = {
    name,
    services,
    inspect: (part: string) => api.read(`/services/${name}_${part}`),
    tasks: (part: string): Promise<any[]> =>
      api.read(`/tasks?filters=${encodeURIComponent(JSON.stringify({ service: [`${name}_${part}`] }))}`),
    /** The command that deploys these services. */
    command(parts: Record<string, object>, cli: 'docker' | 'docker-29' = 'docker', top = {}) {
      const file = join(lab.dir, `${unique('stack')}.yml`);
      writeFileSync(
        file,
        JSON.stringify({ version: '3.8', services: parts, networks: { host: { external: true } }, ...top }),
      );
      return [program(cli), 'stack', 'deploy', '--resolve-image', 'never', '-c', file, name];
    },
    /** Deploys directly, and waits until it runs. */
    async seed(parts: Record<string, any>) {
      await lab.docker(...self.command(parts).slice(1));
      const wanted = Object.values(parts).reduce((sum: number, part) => sum + (part.deploy.replicas ?? 1), 0);
      await waitFor(
        'the stack to run',
        async () => Object.values(await self.running()).flat().length === wanted,
        80_000,
      );
    },
    /** Each service's release, by its spec. */
    stored: async () =>
      Object.fromEntries((await services()).map((each) => [short(each), releaseIn(each.Spec.TaskTemplate)])),
    /** The releases of each service's running tasks. */
    async running(): Promise<Record<string, string[]>> {
      const tasks = (await api.read('/tasks')).filter(
        ({ Status, DesiredState }) => Status.State === 'running' && DesiredState === 'running',
      );
      const of = ({ ID }) => tasks.filter(({ ServiceID }) => ServiceID === ID).map(({ Spec }) => releaseIn(Spec));
      return Object.fromEntries((await services()).map((each) => [short(each), of(each)]));
    },
    /** What `specgate releases --json` says. */
    async releases(...args: string[]) {
      const { code, stdout, stderr } = await lab.specgate(['releases', name, ...args, '--json']);
      if (code !== 0) throw new Error(stderr);
      return JSON.parse(stdout);
    },
    statuses: async (): Promise<string[]> => (await self.releases()).releases.map(({ status }) => status),
    /** The configs that hold its releases, oldest first. */
    records: async (): Promise<any[]> =>
      (await api.read('/configs'))
        .filter(({ Spec }) => Spec.Labels?.['specgate.release.name'] === name)
        .sort((a, b) => a.Version.Index - b.Version.Index),
    remove: async () => Promise.all((await services()).map(({ ID }) => api.send('DELETE', `/services/${ID}`))),
  };
  return self;
}
