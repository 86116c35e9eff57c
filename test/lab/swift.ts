// A real OpenStack Swift with three replicas, tempauth, versioned containers, large objects and the S3 API.
// No replicator, updater or expirer runs, so a replica that missed a write stays stale.
import { mkdirSync, realpathSync, writeFileSync } from 'node:fs';
import { machine, userInfo } from 'node:os';
import { join, resolve } from 'node:path';
import { freePort, tempDir } from './basics.ts';
import { api } from './http.ts';
import { start } from './process.ts';
import { type Program, program, ROOT } from './programs.ts';

export const SWIFT: Program[] = ['swift', 'memcached'];

/** The S3 API takes the same pairs as its access key and secret, in region us-east-1 and in path style. */
export const SWIFT_USERS = {
  tester: { user: 'test:tester', key: 'testing' },
  /** Has no rights in the tester's account until an ACL grants them. */
  reader: { user: 'test:reader', key: 'reading' },
  /** Owns another account. */
  other: { user: 'other:tester', key: 'testing2' },
};

export interface ProxyOptions {
  /** How far this proxy's clock is behind. Swift orders writes by the clock of the proxy that took them. */
  lagSeconds?: number;
  /** In place of `s3api tempauth`: the names for the pipeline, and their sections of the configuration. */
  auth?: { filters: string; sections: string };
}

export type Swift = Awaited<ReturnType<typeof startSwift>>;

/** The environment in which Debian's Python finds the packages that were unpacked with a program. */
export function pythonEnv(...modules: string[]) {
  const packages = modules.map((file) => resolve(realpathSync(file), '../..'));
  const libraries = packages.flatMap((each) => [resolve(each, `../../${machine()}-linux-gnu`), resolve(each, '../..')]);
  return {
    PYTHONPATH: packages.join(':'),
    LD_LIBRARY_PATH: libraries.join(':'),
    PYTHONNOUSERSITE: '1',
    EVENTLET_NO_GREENDNS: 'yes',
  };
}

/** Logs in with tempauth at a Swift or a sidecar. Paths given to the client start below the account. */
export async function swiftLogin(url: string, { user, key } = SWIFT_USERS.tester) {
  const reply = await api(url).get('/auth/v1.0', { 'X-Auth-User': user, 'X-Auth-Key': key });
  if (reply.status !== 200) throw new Error(`no token from ${url}: ${reply.status} ${reply.text}`);
  return swiftClient(String(reply.headers['x-storage-url']), String(reply.headers['x-auth-token']));
}

export type SwiftClient = ReturnType<typeof swiftClient>;

export function swiftClient(storageUrl: string, token: string) {
  const { origin, pathname } = new URL(storageUrl);
  const server = api(origin, { 'X-Auth-Token': token });
  return {
    storageUrl,
    token,
    send: (method: string, path: string, body?: unknown, headers = {}) =>
      server.send(method, pathname + path, body, headers),
    ok: (method: string, path: string, body?: unknown, headers = {}) =>
      server.ok(method, pathname + path, body, headers),
    /** Asks every replica. */
    newest: (path: string) => server.get(pathname + path, { 'X-Newest': 'true' }),
  };
}

function proxyConfig(cachePort: number, auth: ProxyOptions['auth']) {
  const plain = ['catch_errors', 'gatekeeper', 'listing_formats', 's3api', 'copy', 'slo', 'dlo', 'symlink'];
  const { tester, reader, other } = SWIFT_USERS;
  return `
[pipeline:main]
pipeline = catch_errors gatekeeper cache listing_formats ${auth?.filters ?? 's3api tempauth'} copy slo dlo versioned_writes symlink proxy-server
[app:proxy-server]
use = egg:swift#proxy
account_autocreate = true
# Without this, a server that was stopped is avoided for a minute after its return.
error_suppression_interval = 0
post_quorum_timeout = 10
[filter:tempauth]
use = egg:swift#tempauth
user_test_tester = ${tester.key} .admin
user_test_reader = ${reader.key}
user_other_tester = ${other.key} .admin
[filter:cache]
use = egg:swift#memcache
memcache_servers = 127.0.0.1:${cachePort}
connect_timeout = 10
io_timeout = 10
[filter:versioned_writes]
use = egg:swift#versioned_writes
allow_versioned_writes = true
allow_object_versioning = true
${plain.map((name) => `[filter:${name}]\nuse = egg:swift#${name}`).join('\n')}
${auth?.sections ?? ''}`;
}

/** Object servers are numbered from 1. Those beyond three serve as handoffs. */
export async function startSwift({ objectServers = 3, env = pythonEnv(program('swift')) } = {}) {
  const etc = tempDir();
  const { username } = userInfo();
  const ports = new Map<string, number>();
  async function configure(name: string, sections: string) {
    ports.set(name, await freePort());
    mkdirSync(join(etc, name, 'disk'), { recursive: true });
    const defaults = `[DEFAULT]
bind_ip = 127.0.0.1
bind_port = ${ports.get(name)}
workers = 0
user = ${username}
swift_dir = ${etc}
devices = ${join(etc, name)}
mount_check = false
disable_fallocate = true
# With the defaults, a busy machine leaves a container's listing to the updater, which does not run here.
container_update_timeout = 30
conn_timeout = 10
node_timeout = 60
log_udp_host = 127.0.0.1
log_level = WARNING`;
    writeFileSync(join(etc, `${name}.conf`), `${defaults}\n${sections}\n`);
  }

  const policy = '[swift-hash]\nswift_hash_path_suffix = lab\n[storage-policy:0]\nname = lab\ndefault = yes\n';
  writeFileSync(join(etc, 'swift.conf'), policy);
  const storage = ['account', 'container', ...Array.from({ length: objectServers }, (_, i) => `object${i + 1}`)];
  for (const name of storage) {
    await configure(name, `[pipeline:main]\npipeline = app\n[app:app]\nuse = egg:swift#${name.replace(/\d+$/, '')}`);
  }

  const cachePort = await freePort();
  start(program('memcached'), ['-u', username, '-l', '127.0.0.1', '-p', `${cachePort}`, '-U', '0', '-t', '1']);
  const servers = start('/usr/bin/python3', [join(ROOT, 'test/lab/swift-servers.py'), etc], { env, name: 'swift' });
  const urlOf = (name: string) => `http://127.0.0.1:${ports.get(name)}`;
  let commands = 0;
  async function tell(verb: 'start' | 'stop', name: string, lagSeconds = 0) {
    const number = ++commands;
    servers.child.stdin.write(`${number} ${verb} ${name} ${lagSeconds}\n`);
    await servers.until(`${name} to ${verb}`, () => servers.stdout.includes(`done ${number}\n`), 80_000);
    if (verb === 'start') await servers.until(`${name} to answer`, () => api(urlOf(name)).send('OPTIONS', '/'), 80_000);
  }

  let proxies = 0;
  /** Another proxy in front of the same servers. Resolves to its address. */
  async function startProxy({ lagSeconds, auth }: ProxyOptions = {}) {
    const name = `proxy${++proxies}`;
    await configure(name, proxyConfig(cachePort, auth));
    await tell('start', name, lagSeconds);
    return urlOf(name);
  }

  const [url] = await Promise.all([startProxy(), ...storage.map((name) => tell('start', name))]);
  const direct = await servers.until('a token', () => swiftLogin(url));
  let containers = 0;
  return {
    /** The proxy, which also serves the S3 API. */
    url,
    /** What OS_AUTH_URL would be. */
    authUrl: `${url}/auth/v1.0`,
    /** The tester's account, with no sidecar in between. */
    direct,
    startProxy,
    /** Its disk stays. */
    stopObjectServer: (number: number) => tell('stop', `object${number}`),
    startObjectServer: (number: number) => tell('start', `object${number}`),
    /** Makes a container, which is also a bucket. A versioned one keeps its old objects in NAME-archive. */
    async newContainer({ versioned = false } = {}) {
      const name = `state-${++containers}`;
      if (versioned) await direct.ok('PUT', `/${name}-archive`);
      await direct.ok('PUT', `/${name}`, undefined, versioned ? { 'X-Versions-Location': `${name}-archive` } : {});
      return name;
    },
  };
}
