// One sidecar before four real upstreams, and one way to read and write an object through each of its fronts.
import { join } from 'node:path';
import {
  api,
  checkedRegister,
  control,
  controlServiceSpec,
  createJob,
  createService,
  freePort,
  grpcClient,
  type GrpcResult,
  idleJob,
  jobPath,
  type Reply,
  serviceSpec,
  startEtcd,
  startNomad,
  startSidecar,
  startSwarm,
  tempDir,
  tokenHeader,
  unique,
} from './index.ts';

export const FRONTS = ['docker', 'swarmkit', 'nomad', 'etcd'] as const;
export type Fronts = Awaited<ReturnType<typeof startFronts>>;

/** `said` is all that the caller is told about a write that failed. */
export type Writer = (value: string, headers?: object) => Promise<{ outcome: string; said: string }>;
/** Creates an object that holds a value, and returns the way to read it. Each read allows writes at its version. */
type Create = (value: string) => Promise<() => Promise<Writer>>;

const overHttp = ({ status, headers, text }: Reply) => ({
  outcome: String(headers['specgate-outcome']),
  said: JSON.stringify([headers, status === 200 ? '' : text]),
});
const overGrpc = ({ details, trailers }: GrpcResult) => ({
  outcome: String(trailers['specgate-outcome']),
  said: JSON.stringify([details, trailers]),
});

export async function startFronts(args: string[], env: NodeJS.ProcessEnv, main?: string) {
  const [swarm, nomad, etcd] = await Promise.all([startSwarm(), startNomad({ acl: true }), startEtcd()]);
  const dir = tempDir();
  const urls = {
    docker: `unix://${join(dir, 'docker.sock')}`,
    swarmkit: `unix://${join(dir, 'control.sock')}`,
    nomad: `http://127.0.0.1:${await freePort()}`,
    etcd: `http://127.0.0.1:${await freePort()}`,
  };
  const upstreams = { docker: swarm.host, swarmkit: `unix://${swarm.controlSocket}`, nomad: nomad.url, etcd: etcd.url };
  const flags = FRONTS.flatMap((name) => [`--${name}-listen`, urls[name], `--${name}-upstream`, upstreams[name]]);
  const sidecar = await startSidecar([...flags, '--etcd-scope', '/config/', ...args], { env, main });
  const engine = api(urls.docker);
  const manager = control(urls.swarmkit);
  const jobs = api(urls.nomad, tokenHeader(nomad.token));
  const store = grpcClient('etcd', urls.etcd);

  const create: Record<(typeof FRONTS)[number], Create> = {
    async docker(first) {
      const holding = (spec, value: string) => {
        spec.Labels = { note: value };
        spec.TaskTemplate.ContainerSpec.Env = [`PASSWORD=${value}`];
        return spec;
      };
      const path = `/services/${(await createService(engine, holding(serviceSpec(unique('web')), first))).ID}`;
      return async () => {
        const { Spec, Version } = await engine.read(path);
        return async (value, headers) =>
          overHttp(
            await engine.post(`${path}/update?version=${Version.Index}&x=${value}`, holding(Spec, value), headers),
          );
      };
    },
    async swarmkit(first) {
      const holding = (spec, value: string) => {
        spec.annotations.labels = { note: value };
        spec.task.container.env = [`PASSWORD=${value}`];
        return spec;
      };
      const { id } = await manager.createService(holding(controlServiceSpec(), first));
      return async () => {
        const read = await manager.get('Service', id);
        return async (value, headers) =>
          overGrpc(await manager.write('Service', read, (spec) => holding(spec, value), headers));
      };
    },
    async nomad(first) {
      const holding = (job, value: string) => {
        job.Meta = { note: value };
        job.TaskGroups[0].Tasks[0].Env = { PASSWORD: value };
        return job;
      };
      const { ID } = await createJob(jobs, holding(idleJob(), first));
      return async () => {
        const job = await jobs.read(jobPath(ID));
        return async (value, headers) => overHttp(await checkedRegister(jobs, holding(job, value), undefined, headers));
      };
    },
    async etcd(first) {
      const key = Buffer.from(unique(`/config/${first}`));
      const put = (value: string) => [{ request_put: { key, value: Buffer.from(value) } }];
      await store.ok('Txn', { success: put(first) });
      return async () => {
        const [{ mod_revision }] = (await store.ok('Range', { key })).kvs;
        const compare = [{ result: 0, target: 2, key, mod_revision }];
        return async (value, headers) => overGrpc(await store.call('Txn', { compare, success: put(value) }, headers));
      };
    },
  };
  return { swarm, nomad, etcd, sidecar, urls, engine, jobs, create };
}
