// Three Swarm managers or three Nomad servers, and how a pipeline deploys two objects and a migration to each.
// The migrations run on a node that no fault kills, so that only a write can stop or repeat one.
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { docker } from '../../lab/client-drivers/docker.ts';
import { nomad } from '../../lab/client-drivers/nomad.ts';
import {
  api,
  clientRole,
  IMAGE,
  jobPath,
  program,
  serviceJob,
  startNomadAgent,
  startNomadCluster,
  startSwarmCluster,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
import { type Gated, gatedByFile, gatedScript } from './gates.ts';
import { migrationScript } from './one-shots.ts';

const NAMES = ['first', 'last'];

export type DeployCluster = Awaited<ReturnType<typeof swarmForDeploys>>;

function file(name: string, content: unknown) {
  const path = join(tempDir(), name);
  writeFileSync(path, JSON.stringify(content));
  return path;
}

function emptyLog() {
  const log = join(tempDir(), 'migrations');
  writeFileSync(log, '');
  return { log, migrations: () => readFileSync(log, 'utf8') };
}

export async function swarmForDeploys() {
  const { managers, leader, lan } = await startSwarmCluster({ workers: 1 });
  const { log, migrations } = emptyLog();
  return {
    migrations,
    plans: true,
    // A plan has Swarm check each update by sending it with version 0, which cannot be applied.
    driver: {
      ...docker,
      isWrite: ({ method, path }) => method !== 'GET' && path.includes('/services/') && !/version=0\b/.test(path),
    },
    members: managers.map(({ host, kill, boot }) => ({ url: host, kill, boot })) as any[],
    leader,
    isolate: lan.isolate,
    /** A task whose node was killed or cut off is replaced only after the node's heartbeat has run out. */
    waitTimeout: '90s',
    command(release: string, bad: boolean, isPlanned: boolean): Gated {
      const service = (name: string) => ({
        image: IMAGE,
        command: bad && name === 'last' ? ['no-such-command'] : ['sleep', '86400'],
        environment: { RELEASE: release },
        stop_grace_period: '1ms',
        networks: ['host'],
        deploy: { update_config: { monitor: '200ms' } },
      });
      const services = Object.fromEntries(NAMES.map((name) => [name, service(name)]));
      const migrate = {
        image: IMAGE,
        command: ['sh', '-c', migrationScript(log, release, bad)],
        networks: ['host'],
        volumes: [`${dirname(log)}:${dirname(log)}`],
        deploy: {
          mode: 'replicated-job',
          restart_policy: { condition: 'none' },
          placement: { constraints: ['node.role==worker'] },
        },
      };
      // An overlay network would add seconds to the start of each task.
      const networks = { host: { external: true } };
      const stack = file('stack.json', { version: '3.8', services: { ...services, migrate }, networks });
      const deploy = (path: string) => [
        program('docker-29'),
        'stack',
        'deploy',
        '--resolve-image=never',
        '-c',
        path,
        'shop',
      ];
      return isPlanned ? gatedByFile(stack, deploy) : gatedScript('exec "$@"', ...deploy(stack));
    },
    async releases(url: string): Promise<string[]> {
      const services = await api(url).read('/services');
      const env = (name) =>
        services.find(({ Spec }) => Spec.Name === `shop_${name}`)?.Spec.TaskTemplate.ContainerSpec.Env;
      return NAMES.map((name) => env(name)?.[0].replace('RELEASE=', '') ?? 'none');
    },
  };
}

/** A good release of a service asks for no allocation, and a bad one for one that cannot start. */
export async function nomadForDeploys(): Promise<DeployCluster> {
  const { servers, leader, lan } = await startNomadCluster();
  await startNomadAgent(clientRole(servers.map(({ ports }) => ports)), { name: 'client' });
  const nodes = () => api(servers[0].url).read('/v1/nodes');
  await waitFor('the client', async () => (await nodes()).some(({ Drivers }) => Drivers?.raw_exec?.Healthy), 60_000);
  const { log, migrations } = emptyLog();
  return {
    migrations,
    plans: false,
    driver: nomad,
    members: servers,
    leader,
    isolate: lan.isolate,
    waitTimeout: '90s',
    command(release, bad) {
      const Update = { HealthCheck: 'task_states' };
      const group = (name) => ({ Count: bad && name === 'last' ? 1 : 0, Update });
      const [first, last] = NAMES.map((name) =>
        serviceJob(name, { Meta: { release }, command: '/no-such-command', group: group(name) }),
      );
      const migrate = serviceJob('migrate', { Type: 'batch', group: { Update: undefined } });
      const Config = { command: '/bin/sh', args: ['-c', migrationScript(log, release, bad)] };
      Object.assign(migrate.TaskGroups[0].Tasks[0], { Config, LogConfig: { Disabled: true } });
      const files = [first, migrate, last].map((Job) => file('job.json', { Job }));
      const script = 'cli=$1; shift; for job; do "$cli" job run -detach -json "$job" || exit; done';
      return gatedScript(script, program('nomad'), ...files);
    },
    releases(url) {
      const releaseOf = async (name: string) => {
        const { status, json, text } = await api(url).get(jobPath(name));
        if (status !== 200 && status !== 404) throw new Error(text);
        return status === 404 ? 'none' : json.Meta.release;
      };
      return Promise.all(NAMES.map(releaseOf));
    },
  };
}
