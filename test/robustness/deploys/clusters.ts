// Three Swarm managers or three Nomad servers, and how a pipeline deploys two objects to each.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { docker } from '../../lab/client-drivers/docker.ts';
import { nomad } from '../../lab/client-drivers/nomad.ts';
import {
  api,
  IMAGE,
  jobPath,
  program,
  serviceJob,
  startNomadCluster,
  startSwarmCluster,
  tempDir,
} from '../../lab/index.ts';

const NAMES = ['first', 'last'];

export type DeployCluster = Awaited<ReturnType<typeof swarmForDeploys>>;

function file(name: string, content: unknown) {
  const path = join(tempDir(), name);
  writeFileSync(path, JSON.stringify(content));
  return path;
}

export async function swarmForDeploys() {
  const { managers, leader, lan } = await startSwarmCluster();
  return {
    driver: { ...docker, isWrite: ({ method, path }) => method !== 'GET' && path.includes('/services/') },
    members: managers.map(({ host, kill, boot }) => ({ url: host, kill, boot })) as any[],
    leader,
    isolate: lan.isolate,
    /** A task whose node was killed or cut off is replaced only after the node's heartbeat has run out. */
    waitTimeout: '90s',
    /** Shell text, and its arguments. */
    command(release: string, bad: boolean) {
      const service = (name: string) => ({
        image: IMAGE,
        command: bad && name === 'last' ? ['no-such-command'] : ['sleep', '86400'],
        environment: { RELEASE: release },
        stop_grace_period: '1ms',
        deploy: { update_config: { monitor: '200ms' } },
      });
      const services = Object.fromEntries(NAMES.map((name) => [name, service(name)]));
      const stack = file('stack.json', { version: '3.8', services });
      return ['exec "$1" stack deploy --resolve-image never -c "$2" shop', program('docker-20'), stack];
    },
    async releases(url: string): Promise<string[]> {
      const services = await api(url).read('/services');
      const env = (name) =>
        services.find(({ Spec }) => Spec.Name === `shop_${name}`)?.Spec.TaskTemplate.ContainerSpec.Env;
      return NAMES.map((name) => env(name)?.[0].replace('RELEASE=', '') ?? 'none');
    },
  };
}

/** The cluster has no clients. A good release asks for no allocation, and a bad one for one that cannot be placed. */
export async function nomadForDeploys(): Promise<DeployCluster> {
  const { servers, leader, lan } = await startNomadCluster();
  return {
    driver: nomad,
    members: servers,
    leader,
    isolate: lan.isolate,
    waitTimeout: '8s',
    command(release, bad) {
      const job = (name) => serviceJob(name, { Meta: { release }, group: { Count: bad && name === 'last' ? 1 : 0 } });
      const files = NAMES.map((name) => file('job.json', { Job: job(name) }));
      return ['"$1" job run -detach -json "$2" && "$1" job run -detach -json "$3"', program('nomad'), ...files];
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
