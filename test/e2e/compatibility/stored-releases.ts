// How the records of `shop` are read from a cluster, and put into another one together with what they describe.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { IMAGE, jobPath, program, serviceJob, startNomad, startSwarm, tempDir } from '../../lab/index.ts';

export const OBJECTS = ['api', 'web'];

export type ReleaseCluster = Awaited<ReturnType<typeof swarmForReleases>>;

const unpack = (data: string) => JSON.parse(gunzipSync(Buffer.from(data, 'base64')).toString());
const pack = (batch: object) => gzipSync(JSON.stringify(batch)).toString('base64');

function file(content: object) {
  const path = join(tempDir(), 'release.json');
  writeFileSync(path, JSON.stringify(content));
  return path;
}

export async function swarmForReleases() {
  const { api, host } = await startSwarm();
  const read = (name: string) => api.read(`/services/shop_${name}`);
  return {
    upstream: ['--docker-upstream', host],
    command(release: number): string[] {
      const service = {
        image: IMAGE,
        environment: { RELEASE: `${release}` },
        networks: ['host'],
        deploy: { replicas: 0 },
      };
      const services = Object.fromEntries(OBJECTS.map((name) => [name, service]));
      const stack = file({ version: '3.8', services, networks: { host: { external: true } } });
      return [program('docker-29'), 'stack', 'deploy', '--resolve-image=never', '-c', stack, 'shop'];
    },
    read,
    releaseOf: async (name: string) => Number((await read(name)).Spec.TaskTemplate.ContainerSpec.Env[0].split('=')[1]),
    /** Stores an object as it was read in another cluster. */
    async write(name: string, { Spec }: any) {
      const { status, json } = await api.get(`/services/shop_${name}`);
      const path = status === 404 ? '/services/create' : `/services/${json.ID}/update?version=${json.Version.Index}`;
      await api.ok('POST', path, { ...Spec, TaskTemplate: { ...Spec.TaskTemplate, Networks: [{ Target: 'host' }] } });
    },
    /** What only its own cluster calls it, as the JSON of a record spells that. */
    identity: ({ ID, Version, Spec }: any): string[] => [
      ID,
      `"Index":${Version.Index}`,
      Spec.TaskTemplate.Networks[0].Target,
    ],
    async pieces(): Promise<any[]> {
      const configs = (await api.read('/configs')).filter(({ Spec }) => /^specgate-(journal|release)-/.test(Spec.Name));
      return configs
        .map(({ Spec: { Name, Labels, Data } }) => ({ Name, Labels, batch: unpack(Data) }))
        .sort((a, b) => a.Name.localeCompare(b.Name));
    },
    store: ({ batch, ...spec }: any) => api.ok('POST', '/configs/create', { ...spec, Data: pack(batch) }),
  };
}

export async function nomadForReleases(): Promise<ReleaseCluster> {
  const { api, url } = await startNomad();
  const read = (name: string) => api.read(jobPath(name));
  return {
    upstream: ['--nomad-upstream', url],
    command(release) {
      const group = { Count: 0, Update: { HealthCheck: 'task_states' } };
      const files = OBJECTS.map((name) => file({ Job: serviceJob(name, { Meta: { release: `${release}` }, group }) }));
      return ['sh', '-c', 'for job; do "$0" job run -detach -json "$job" || exit; done', program('nomad'), ...files];
    },
    read,
    releaseOf: async (name) => Number((await read(name)).Meta.release),
    write: (_name, Job) => api.ok('PUT', '/v1/jobs', { Job }),
    // A record holds each job as a string.
    identity: (job) => ['CreateIndex', 'JobModifyIndex'].map((name) => `"${name}\\":${job[name]}`),
    async pieces() {
      const listed = (await api.read('/v1/vars?prefix=specgate/deploys/')).filter(({ Path }) =>
        /\/(journal|release)\//.test(Path),
      );
      const variables = await Promise.all(listed.map(({ Path }) => api.read(`/v1/var/${Path}`)));
      return variables.map(({ Path, Items: { data, ...Items } }) => ({ Path, Items, batch: unpack(data) }));
    },
    store: ({ Path, Items, batch }) => api.ok('PUT', `/v1/var/${Path}`, { Items: { ...Items, data: pack(batch) } }),
  };
}
