// Real Nomad agents on the lab's loopback, and the nomad CLI.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, tempDir, waitFor } from './basics.ts';
import { defer } from './cleanup.ts';
import type { Daemon } from './dockerd.ts';
import { type Api, api } from './http.ts';
import type { Host } from './lan.ts';
import { must, type Options, type Process, run, start } from './process.ts';
import { type Program, program } from './programs.ts';
import { type SidecarOptions, startSidecar } from './sidecar.ts';

export type Nomad = Awaited<ReturnType<typeof startNomad>>;
export type NomadAgent = Awaited<ReturnType<typeof startNomadAgent>>;
export type NomadSidecar = Awaited<ReturnType<typeof startNomadSidecar>>;
export type NomadPorts = Awaited<ReturnType<typeof nomadPorts>>;

/** The nomad CLI against any address: `nomad(url).run(['status'])`. See process.ts for run, must and start. */
export function nomad(url: string, env: NodeJS.ProcessEnv = {}) {
  const bind =
    <T>(launch: (command: string, args: string[], options: Options) => T) =>
    (args: string[], options: Options = {}) =>
      launch(program('nomad'), args, {
        ...options,
        env: { NOMAD_ADDR: url, NOMAD_CLI_SHOW_HINTS: 'false', ...env, ...options.env },
      });
  return { run: bind(run), must: bind(must), start: bind(start) };
}

export async function nomadPorts(address = '127.0.0.1') {
  return { address, http: await freePort(), rpc: await freePort(), serf: await freePort() };
}

/** The HCL of a server. For a cluster, `join` lists the ports of all its servers. */
export function serverRole(join: NomadPorts[] = []) {
  const peers = JSON.stringify(join.map(({ address, serf }) => `${address}:${serf}`));
  return `server {
    enabled = true
    bootstrap_expect = ${Math.max(1, join.length)}
    ${join.length > 0 ? `server_join {\n retry_join = ${peers}\n retry_interval = "200ms"\n }` : ''}
  }`;
}

/**
 * The HCL of a raw_exec client, or of one that runs its tasks on a lab daemon. Without the two lists it would probe
 * cloud metadata addresses, Consul and the machine's Docker.
 */
export function clientRole(servers: NomadPorts[], daemon?: Daemon) {
  const [driver, setting] = daemon ? ['docker', `endpoint = "${daemon.host}"`] : ['raw_exec', 'enabled = true'];
  return `client {
    enabled = true
    servers = ${JSON.stringify(servers.map(({ address, rpc }) => `${address}:${rpc}`))}
    network_interface = "lo"
    cpu_total_compute = 40000
    memory_total_mb = 40000
    options = {
      "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
      "driver.allowlist" = "${driver}"
    }
  }
  plugin "${driver}" {
    config { ${setting} }
  }`;
}

/**
 * One agent, which is not yet waited for. `hcl` is its role and any other configuration. It runs on `host`, if given,
 * or in all the namespaces of `daemon`, whose containers then see the folders that it mounts for them.
 */
export async function startNomadAgent(
  hcl: string,
  {
    name = 'server',
    ports = undefined as NomadPorts,
    host = undefined as Host,
    daemon = undefined as Daemon,
    release = 'nomad' as Program,
    consul = '',
  } = {},
) {
  if (!['root', 'user'].includes(process.env.LAB_NAMESPACE)) throw new Error("Nomad runs only in the lab's namespace");
  ports ??= await nomadPorts();
  const dir = tempDir();
  const config = join(dir, 'agent.hcl');
  writeFileSync(
    config,
    `name = "${name}"
    data_dir = "${dir}/data"
    bind_addr = "${ports.address}"
    log_level = "WARN"
    disable_update_check = true
    ports { http = ${ports.http}\n rpc = ${ports.rpc}\n serf = ${ports.serf} }
    advertise { http = "${ports.address}"\n rpc = "${ports.address}"\n serf = "${ports.address}" }
    consul { auto_advertise = false\n server_auto_join = false\n client_auto_join = false\n ${consul} }
    ${hcl}\n`,
  );
  // Tasks outlive their agent by design. The end of a PID namespace takes them, and their mounts, with it.
  const unshare = ['--pid', '--fork', '--kill-child', ...(daemon ? [] : ['--mount', '--mount-proc'])];
  const self = {
    dir,
    ports,
    url: `http://${ports.address}:${ports.http}`,
    process: undefined as Process,
    kill: () => self.process.stop('SIGKILL'),
    /** Freezes the agent, whose kernel still takes connections and requests, or lets it go on. */
    signal: (signal: 'SIGSTOP' | 'SIGCONT') => process.kill(-self.process.pid, signal),
    /** Starts the agent again after kill(), on the same data and ports, and perhaps as another release. */
    boot(as = release) {
      const enter = daemon?.beside() ?? (host ? ['nsenter', ...host.nsenter] : []);
      const [command, ...args] = [...enter, 'unshare', ...unshare, program(as), 'agent', '-config', config];
      // Nomad's docker plugin looks for stray containers even when its driver is not allowed.
      const env = { DOCKER_HOST: `unix://${dir}/no-docker.sock` };
      self.process = start(command, args, { name: `nomad ${name}`, kept: true, env });
    },
  };
  defer(self.kill);
  self.boot();
  return self;
}

/** Waits for a leader and its keyring. Variables need the key, and a client that comes sooner stalls for 20 s. */
export function nomadReady(agent: NomadAgent, client: Api = api(agent.url)) {
  return agent.process.until(
    'Nomad to have a leader and a key',
    async () => (await client.read('/.well-known/jwks.json')).keys?.length > 0,
    60_000,
  );
}

/** For releases before 1.7, which publish no keys. */
export function nomadLeads(agent: NomadAgent, client: Api = api(agent.url)) {
  return agent.process.until('Nomad to have a leader', async () => (await client.get('/v1/jobs')).status < 500, 60_000);
}

/** A CA, and certificates from it for the agents and for a client of the API. */
async function certificates() {
  const cwd = tempDir();
  const create = (...args: string[]) => must(program('nomad'), ['tls', ...args], { cwd });
  await create('ca', 'create');
  await Promise.all(['-server', '-client', '-cli'].map((role) => create('cert', 'create', role)));
  const ca = join(cwd, 'nomad-agent-ca.pem');
  const pair = (role: string) => ({
    cert: join(cwd, `global-${role}-nomad.pem`),
    key: join(cwd, `global-${role}-nomad-key.pem`),
  });
  const hcl = (role: string) => `tls {
    http = true\n rpc = true\n verify_https_client = true
    ca_file = "${ca}"\n cert_file = "${pair(role).cert}"\n key_file = "${pair(role).key}"
  }`;
  return { files: { ca, ...pair('cli') }, hcl };
}

/**
 * A server, with a separate raw_exec client if asked. `api` and `cli` hold the management token and the client
 * certificate, where there are any. `config` is more HCL for the server, and `consul` for its consul block.
 */
export async function startNomad({
  client = false,
  acl = false,
  tls = false,
  config = '',
  consul = '',
  release = 'nomad' as Program,
} = {}) {
  const pki = tls ? await certificates() : undefined;
  const common = (role: string) => `acl { enabled = ${acl} }\n${pki?.hcl(role) ?? ''}`;
  const server = await startNomadAgent(`${serverRole()}\n${common('server')}\n${config}`, { release, consul });
  const url = tls ? server.url.replace('http', 'https') : server.url;
  const pem = pki && Object.fromEntries(Object.entries(pki.files).map(([name, path]) => [name, readFileSync(path)]));
  await (release === 'nomad' ? nomadReady : nomadLeads)(server, api(url, {}, pem));
  const token: string = acl ? (await api(url, {}, pem).ok('PUT', '/v1/acl/bootstrap')).SecretID : undefined;
  const admin = api(url, tokenHeader(token), pem);
  if (client) {
    await startNomadAgent(`${clientRole([server.ports])}\n${common('client')}`, { name: 'client' });
    await waitFor('the node to be ready', async () =>
      (await admin.read('/v1/nodes')).some((node) => node.Status === 'ready' && node.Drivers?.raw_exec?.Healthy),
    );
  }
  const { ca, cert, key } = pki?.files ?? {};
  let policies = 0;
  return {
    url,
    server,
    token,
    /** The paths of the CA and of a client's certificate and key. */
    tls: pki?.files,
    api: admin,
    cli: nomad(url, { NOMAD_TOKEN: token, NOMAD_CACERT: ca, NOMAD_CLIENT_CERT: cert, NOMAD_CLIENT_KEY: key }),
    /** The secret of a new token with these ACL rules. */
    async tokenFor(Rules: string): Promise<string> {
      const Name = `policy-${++policies}`;
      await admin.ok('PUT', `/v1/acl/policy/${Name}`, { Name, Rules });
      return (await admin.ok('PUT', '/v1/acl/token', { Type: 'client', Policies: [Name] })).SecretID;
    },
  };
}

export function tokenHeader(token?: string): Record<string, string> {
  return token ? { 'X-Nomad-Token': token } : {};
}

/** A sidecar with a Nomad front on a free port. Its `api` and `cli` hold the upstream's management token. */
export async function startNomadSidecar(
  upstream: { url: string; token?: string; tls?: Record<string, string> },
  args: string[] = [],
  options: SidecarOptions = {},
) {
  const url = `http://127.0.0.1:${await freePort()}`;
  const tls = Object.entries(upstream.tls ?? {}).flatMap(([name, path]) => [`--nomad-upstream-${name}`, path]);
  const sidecar = await startSidecar(
    ['--nomad-listen', url, '--nomad-upstream', upstream.url, ...tls, ...args],
    options,
  );
  const { token } = upstream;
  return Object.assign(sidecar, { url, api: api(url, tokenHeader(token)), cli: nomad(url, { NOMAD_TOKEN: token }) });
}
