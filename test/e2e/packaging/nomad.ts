// A Nomad with ACLs whose one client runs its tasks on a lab daemon.
import { join } from 'node:path';
import {
  api,
  clientRole,
  type Daemon,
  must,
  nomadPorts,
  nomadReady,
  program,
  ROOT,
  run,
  serverRole,
  startLan,
  startNomadAgent,
  tokenHeader,
  waitFor,
} from '../../lab/index.ts';

const ACL = '\nacl { enabled = true }';

export async function startNomadOn(daemon: Daemon) {
  const [address] = (await startLan([daemon])).addresses;
  const server = await startNomadAgent(serverRole() + ACL, { ports: await nomadPorts(address), host: daemon });
  await nomadReady(server);
  const token = (await api(server.url).ok('PUT', '/v1/acl/bootstrap')).SecretID;
  const admin = api(server.url, tokenHeader(token));

  // The client is where the job expects it by default. The daemon's loopback has no other tenant.
  const ports = { ...(await nomadPorts()), http: 4646 };
  await startNomadAgent(clientRole([server.ports], daemon) + ACL, { name: 'client', ports, daemon });
  await waitFor('the node to be ready', async () =>
    (await admin.read('/v1/nodes')).some((node) => node.Status === 'ready' && node.Drivers?.docker?.Healthy),
  );

  return {
    api: admin,
    /** The status of a request that the user nobody makes on the client's node. */
    statusForNobody(url: string) {
      const client = `process.setuid(65534); fetch(process.argv[1]).then(({ status }) => console.log(status))`;
      return must('nsenter', [...daemon.nsenter, process.execPath, '-e', client, url]);
    },
    /** The CLI, on the client's node and in deploy/. */
    cli: (args: string[], { port = 4646, input = '' } = {}) =>
      run('nsenter', [...daemon.nsenter, program('nomad'), ...args], {
        cwd: join(ROOT, 'deploy'),
        env: { NOMAD_ADDR: `http://127.0.0.1:${port}`, NOMAD_TOKEN: token },
        input,
      }),
  };
}
