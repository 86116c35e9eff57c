// Three Swarm managers, or Nomad with ACLs, and how a release is deployed to each and read back without specgate.
// A release has `web` with one task, `api` and one of `blue` and `green` with none, and a migration.
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { IMAGE, jobPath, program, serviceJob, startNomad, startSwarmCluster, tempDir } from '../../lab/index.ts';
import { migrationScript } from '../deploys/one-shots.ts';
import type { State } from './check.ts';

export interface Release {
  id: string;
  /** Its `web` cannot start. */
  bad: boolean;
  /** It removes the other one. */
  colour: 'blue' | 'green';
  isPlanned: boolean;
}

export type KillCluster = Awaited<ReturnType<typeof swarmForKills>>;

const OBJECTS = ['web', 'api', 'blue', 'green'];

/** All that the docs of 0.2.0 asked for, which is less than they do now. Its tokens must go on working. */
const POLICY = `namespace "default" {
  capabilities = ["read-job", "submit-job"]
  variables {
    path "specgate/deploys/*" { capabilities = ["read", "write", "destroy"] }
  }
}`;

export const stateOf = ({ id, colour }: Release): State => ({ web: id, api: id, [colour]: id, tasks: id });

function scratch() {
  const [dir, log] = [tempDir(), join(tempDir(), 'migrations')];
  writeFileSync(log, '');
  const file = (name: string, content: unknown) => {
    writeFileSync(join(dir, name), typeof content === 'string' ? content : JSON.stringify(content));
    return join(dir, name);
  };
  return { file, log, migrations: () => readFileSync(log, 'utf8') };
}

/** Every batch here fits in one piece. */
const unpack = (data: string): { revision: number; events: any[] } =>
  JSON.parse(gunzipSync(Buffer.from(data, 'base64')).toString());

export async function swarmForKills() {
  const { managers, leader } = await startSwarmCluster();
  // Another manager may be a moment behind.
  const { api } = managers[await leader()];
  const { file, log, migrations } = scratch();
  const list = (kind: string, filters: object): Promise<any[]> =>
    api.read(`/${kind}?filters=${encodeURIComponent(JSON.stringify(filters))}`);
  const releaseIn = ({ ContainerSpec }) => ContainerSpec.Env[0].replace('RELEASE=', '');
  return {
    front: 'docker',
    plans: true,
    upstreams: managers.map(({ host }) => host),
    env: {} as NodeJS.ProcessEnv,
    sidecarFlags: [] as string[],
    migrations,
    command(name: string, { id, bad, colour, isPlanned }: Release): string[] {
      const service = (replicas: number) => ({
        image: IMAGE,
        command: bad && replicas > 0 ? ['no-such-command'] : ['sleep', '86400'],
        environment: { RELEASE: id },
        stop_grace_period: '1ms',
        networks: ['host'],
        deploy: { replicas, update_config: { monitor: '200ms' } },
      });
      const migrate = {
        image: IMAGE,
        command: ['sh', '-c', migrationScript(log, id, false)],
        networks: ['host'],
        volumes: [`${dirname(log)}:${dirname(log)}`],
        deploy: { mode: 'replicated-job', restart_policy: { condition: 'none' } },
      };
      const services = { web: service(1), api: service(0), [colour]: service(0), migrate };
      const stack = file(`${id}.json`, { version: '3.8', services, networks: { host: { external: true } } });
      const deploy = [program('docker-29'), 'stack', 'deploy', '--prune', '--resolve-image=never', '-c', stack, name];
      return isPlanned ? deploy : ['sh', '-c', '"$@" && true', 'sh', ...deploy];
    },
    async state(name: string): Promise<State> {
      const services = await list('services', { label: [`com.docker.stack.namespace=${name}`] });
      const objects = services
        .map(({ Spec }) => [Spec.Name.replace(`${name}_`, ''), Spec.TaskTemplate])
        .filter(([object]) => OBJECTS.includes(object))
        .map(([object, template]) => [object, releaseIn(template)]);
      const tasks = await list('tasks', { label: [`com.docker.stack.namespace=${name}`] });
      const web = services.find(({ Spec }) => Spec.Name === `${name}_web`);
      const running = tasks.filter(({ ServiceID, Status }) => ServiceID === web?.ID && Status.State === 'running');
      return { ...Object.fromEntries(objects), tasks: running.map(({ Spec }) => releaseIn(Spec)).join() };
    },
    batches: async (name: string) =>
      (await list('configs', { label: [`specgate.release.name=${name}`] })).map(({ Spec }) => unpack(Spec.Data)),
  };
}

export async function nomadForKills(): Promise<KillCluster> {
  // Each of these pipelines would have an address of its own.
  const nomad = await startNomad({ client: true, acl: true, config: 'limits { http_max_conns_per_client = 0 }' });
  const { api } = nomad;
  const { file, log, migrations } = scratch();
  return {
    front: 'nomad',
    plans: false,
    upstreams: [nomad.url],
    env: { NOMAD_TOKEN: await nomad.tokenFor(POLICY) },
    sidecarFlags: ['--recover-token-file', file('token', `${await nomad.tokenFor(POLICY)}\n`)],
    migrations,
    command(name, { id, bad, colour }) {
      const job = (object: string, options: object, task = {}) => {
        const Job = serviceJob(`${name}-${object}`, { Meta: { release: id }, ...options });
        Object.assign(Job.TaskGroups[0].Tasks[0], { LogConfig: { Disabled: true }, ...task });
        return file(`${id}-${object}.json`, { Job });
      };
      const group = (Count: number) => ({ Count, Update: { HealthCheck: 'task_states', MinHealthyTime: 3e8 } });
      const Config = { command: '/bin/sh', args: ['-c', migrationScript(log, id, false)] };
      const files = [
        job('api', { group: group(0) }),
        job('migrate', { Type: 'batch', group: { Update: undefined } }, { Config }),
        job('web', { group: group(1), command: bad ? '/no-such-command' : '/bin/sleep' }),
        job(colour, { group: group(0) }),
      ];
      const other = `${name}-${colour === 'blue' ? 'green' : 'blue'}`;
      // `nomad job stop` first lists the jobs, which this token may not.
      const script = `cli=$1 other=$2; shift 2
        for job; do "$cli" job run -detach -json "$job" || exit; done
        "$cli" operator api -X DELETE "/v1/job/$other?purge=true" </dev/null`;
      return ['sh', '-c', script, 'sh', program('nomad'), other, ...files];
    },
    async state(name) {
      const jobs = (await api.read(`/v1/jobs?meta=true&prefix=${name}-`)).filter(({ Stop }) => !Stop);
      const objects = jobs
        .map(({ ID, Meta }) => [ID.replace(`${name}-`, ''), Meta.release])
        .filter(([object]) => OBJECTS.includes(object));
      const allocations = await api.read(jobPath(`${name}-web`, '/allocations'));
      const running = allocations
        .filter(({ ClientStatus }) => ClientStatus === 'running')
        .map(async ({ ID }) => (await api.read(`/v1/allocation/${ID}`)).Job.Meta.release);
      return { ...Object.fromEntries(objects), tasks: (await Promise.all(running)).join() };
    },
    async batches(name) {
      const listed = await api.read(
        `/v1/vars?prefix=specgate/deploys/${createHash('sha256').update(name).digest('hex')}/`,
      );
      const pieces = listed.filter(({ Path }) => /\/(journal|release)\//.test(Path));
      const replies = await Promise.all(pieces.map(({ Path }) => api.get(`/v1/var/${Path}`)));
      return replies.filter(({ status }) => status === 200).map(({ json }) => unpack(json.Items.data));
    },
  };
}
