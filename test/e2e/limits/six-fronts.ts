// One sidecar with all six fronts, each with a tap before its real upstream, and one kind of write for each.
import { createJob, createService, idleJob, startEtcd, startNomad, startSwarm, unique } from '../../lab/index.ts';
import type { ClientDriver, TappedApi } from '../../lab/client-drivers/client-driver.ts';
import { docker } from '../../lab/client-drivers/docker.ts';
import { etcd, put } from '../../lab/client-drivers/etcd.ts';
import { nomad } from '../../lab/client-drivers/nomad.ts';
import { s3, type StateBackend, swift } from '../../lab/client-drivers/state-backends.ts';
import { swarmkit } from '../../lab/client-drivers/swarmkit.ts';
import { type Call, type Transport, transport } from '../../lab/client-drivers/transport.ts';
import { startMember } from '../../lab/guarded-cluster/member.ts';
import { credentialsFile } from '../../lab/s3.ts';
import { startSwift } from '../../lab/swift.ts';

export const TIMEOUT_MS = 240_000;

export type Front = Awaited<ReturnType<typeof startSixFronts>>['fronts'][number];

/** The test starts the sidecar, with `member.startSidecar`. */
export async function startSixFronts() {
  const [swarm, agent, store, objects] = await Promise.all([startSwarm(), startNomad(), startEtcd(), startSwift()]);
  const upstreams: [TappedApi, string][] = [
    [docker, swarm.host],
    [swarmkit, `unix://${swarm.controlSocket}`],
    [nomad, agent.url],
    [etcd, store.url],
    [swift, objects.url],
    [s3, objects.url],
  ];
  const flags = ['--etcd-scope', '/app/', '--s3-credentials-file', credentialsFile()];
  const member = await startMember(0, { kill: async () => {}, boot() {} }, upstreams, flags, {});
  await member.killSidecar();

  const container = await objects.newContainer();
  const service = async () => (await createService(swarm.api)).ID;
  const create = {
    docker: service,
    swarmkit: service,
    // A parameterized job gives the scheduler no work. Its long id makes records that soon fill the history and the log.
    nomad: async () =>
      (await createJob(agent.api, idleJob(unique('j'.repeat(256)), { Name: 'job', ParameterizedJob: {} }))).ID,
    async etcd() {
      const key = unique('/app/key');
      await member.front(etcd).direct(put(key, ''), TIMEOUT_MS);
      return key;
    },
  };

  async function specWrite(driver: ClientDriver, via: Transport) {
    const seen = driver.decode(await via(driver.read(await create[driver.front]()), TIMEOUT_MS));
    return (value: string) => Promise.resolve(seen.write({ a: value }));
  }

  async function lockWrite(backend: StateBackend, via: Transport) {
    let last: Call;
    // After the login, a run's requests are noted and not sent.
    const run = await backend.beginRun(member.front(backend).listen, async (call, timeoutMs) =>
      (last = call).method === 'PUT' ? undefined : via(call, timeoutMs),
    );
    const path = `/${container}/${unique('state')}${backend.lockSuffix}`;
    return async (ID: string) => (await run('PUT', path, JSON.stringify({ ID }), { 'if-none-match': '*' }), last);
  }

  const fronts = upstreams.map(([driver]) => {
    const { tap, listen } = member.front(driver);
    const isHttp = driver.protocol === 'http';
    /** A client with connections of its own. The listener does without TLS, which is slow for bodies of many MiB. */
    const client = () => transport(isHttp ? 'http' : 'grpc', listen);
    return {
      name: driver.front,
      driver,
      isHttp,
      tap,
      listen,
      client,
      /** Makes an object. Resolves to a function that gives the conditional write of a value to it. */
      newObject: (via: Transport): Promise<(value: string) => Promise<Call>> =>
        'beginRun' in driver ? lockWrite(driver as StateBackend, via) : specWrite(driver as ClientDriver, via),
    };
  });
  return { member, fronts };
}
