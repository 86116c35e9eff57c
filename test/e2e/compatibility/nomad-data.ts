// What a build stores in Nomad Variables.
import { type Nomad, startNomadSidecar, startScriptedUpstream } from '../../lab/index.ts';

export const SHARED = ['--nomad-shared', '--nomad-index', 'authored'];

export async function variablesUnder(nomad: Nomad, folder: string) {
  const listed = await nomad.api.read(`/v1/vars?prefix=specgate/${folder}/`);
  return Promise.all(listed.map(({ Path }) => nomad.api.read(`/v1/var/${Path}`)));
}

/** Registers a job through a build, and calls `whileLocked` just before the write reaches Nomad. Gives the requests. */
export async function registerShared(nomad: Nomad, Job: object, whileLocked: () => Promise<unknown>, main?: string) {
  const tap = await startScriptedUpstream(async ({ method, url, body }, response) => {
    if (method === 'PUT' && url === '/v1/jobs') await whileLocked();
    const reply = await nomad.api.send(method, url, body || undefined);
    response.writeHead(reply.status, reply.headers).end(reply.text);
  });
  const sidecar = await startNomadSidecar({ url: tap.host }, SHARED, { main });
  await sidecar.api.ok('PUT', '/v1/jobs', { Job });
  return tap.requests;
}
