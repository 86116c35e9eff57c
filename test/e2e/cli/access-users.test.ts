// Promise 6 on loopback: a port that lends the sidecar's socket or certificate serves only its own user and root.
import { once } from 'node:events';
import { chmodSync, cpSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { basename, dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  closeLater,
  createAuthority,
  type Etcd,
  must,
  type Nomad,
  program,
  run,
  SPECGATE,
  start,
  startEtcd,
  startNomad,
  startSidecar,
  startSwarm,
  type Swarm,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
import { command } from '../../lab/commands.ts';
import { suite } from '../../lab/suite.ts';

const [NOBODY, OWNER] = [65534, 4242];
const REFUSED = /^403 specgate: this listener lends .* --insecure-listen\n$/;

/** A program that makes one request as this user, and prints the status and the body. Its URL is the next argument. */
const clientAs = (uid: number, method = 'GET', body = '') => [
  process.execPath,
  '-e',
  `process.setgroups([]); process.setgid(${uid}); process.setuid(${uid});
  const url = process.argv[1];
  (url.startsWith('https') ? https : http).request(url, { method: '${method}', rejectUnauthorized: false }, async (reply) =>
    process.stdout.write(reply.statusCode + ' ' + Buffer.concat(await reply.toArray()))).end(${JSON.stringify(body)})`,
];

async function getAs(uid: number, url: string) {
  const [node, ...args] = clientAs(uid);
  return (await run(node, [...args, url.replace('tcp:', 'http:')])).stdout;
}

/** `run` with a command that makes one request as this user, to a path below the address in a variable. */
async function underRun(flags: string[], client: string[], variable: string, path: string, env: NodeJS.ProcessEnv) {
  const script = `exec "$@" "$${variable}${path}"`;
  return (await command(['run', ...flags, '--', 'sh', '-c', script, 'sh', ...client], env)).stdout;
}

suite('a loopback port before docker.sock', ['swarm', 'openssl'], () => {
  let swarm: Swarm;
  beforeAll(async () => {
    swarm = await startSwarm();
  });
  const flagsFor = (host = '127.0.0.1') => ['--docker-listen', `tcp://${host}:0`, '--docker-upstream', swarm.host];
  async function serve(flags: string[]) {
    const sidecar = await startSidecar(flags);
    return { sidecar, url: sidecar.logs('ready')[0].listen.docker as string };
  }

  test.each(['127.0.0.1', '127.0.0.2', 'localhost', '[::1]'])(
    'on %s refuses another user, and logs who',
    async (host) => {
      const { sidecar, url } = await serve(flagsFor(host));
      expect(await getAs(NOBODY, `${url}/_ping`)).toMatch(REFUSED);
      expect(await getAs(0, `${url}/_ping`)).toBe('200 OK');
      const { cause } = await waitFor('the log line', () => sidecar.logs('caller refused')[0]);
      expect(cause).toContain(`uid ${NOBODY}`);
    },
  );

  test('tells users apart who come from an IPv6 socket, as Java does', async () => {
    const url = (await serve(flagsFor())).url.replace('127.0.0.1', '[::ffff:127.0.0.1]');
    expect(await getAs(NOBODY, `${url}/_ping`)).toMatch(REFUSED);
    expect(await getAs(0, `${url}/_ping`)).toBe('200 OK');
  });

  test('refuses another user through TLS that asks for no certificate', async () => {
    const { cert, key } = await (await createAuthority()).issue('/CN=sidecar');
    const { url } = await serve([...flagsFor(), '--docker-listen-cert', cert, '--docker-listen-key', key]);
    const ping = `${url.replace('tcp:', 'https:')}/_ping`;
    expect(await getAs(NOBODY, ping)).toMatch(REFUSED);
    expect(await getAs(0, ping)).toBe('200 OK');
  });

  // Linux shows a closed socket as root's.
  test('applies no write of a user who sends it and closes before being looked up', async () => {
    const { sidecar, url } = await serve(flagsFor());
    const body = JSON.stringify({ Name: 'unwanted', Data: 'YQ==' });
    const request = `POST /configs/create HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
    const client = `process.setuid(${NOBODY});
      const socket = net.connect(${new URL(url).port}, '127.0.0.1', () => socket.write(${JSON.stringify(request)}, () => process.exit()))`;
    sidecar.child.kill('SIGSTOP');
    await must(process.execPath, ['-e', client]).finally(() => sidecar.child.kill('SIGCONT'));
    const { cause } = await waitFor('the refusal', () => sidecar.logs('caller refused')[0]);
    expect(cause).toContain('closed');
    expect(await swarm.api.read('/configs')).toEqual([]);
  });

  test('serves a crowd of its own user, and a caller who half-closes at once', async () => {
    const { url } = await serve(flagsFor());
    const replies = await Promise.all(Array.from({ length: 300 }, () => api(url).get('/_ping')));
    expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([200]));
    const client = `net.connect(${new URL(url).port}, '127.0.0.1').end('GET /_ping HTTP/1.0\\r\\n\\r\\n').pipe(process.stdout)`;
    expect(await must(process.execPath, ['-e', client])).toMatch(/^HTTP\/1\.\d 200 /);
  });

  test('of a sidecar that is not root serves its user and root', async () => {
    // The checkout may lie in a folder that only root can enter, so the user is changed once the files are copied.
    const folder = tempDir();
    cpSync(dirname(SPECGATE), folder, { recursive: true });
    chmodSync(folder, 0o755);
    const launcher = join(folder, basename(SPECGATE));
    const asOwner = `data:text/javascript,process.setuid(${OWNER})`;
    const flags = ['--docker-listen', 'tcp://127.0.0.1:0', '--docker-upstream', `unix://${folder}/absent.sock`];
    const sidecar = await startSidecar(flags, { main: launcher, nodeArgs: ['--import', asOwner], cwd: folder });
    const ping = `${sidecar.logs('ready')[0].listen.docker}/_ping`;
    const statuses = await Promise.all([OWNER, 0, NOBODY].map(async (uid) => (await getAs(uid, ping)).slice(0, 3)));
    expect(statuses).toEqual(['502', '502', '403']);
  });

  test('serves every user with --insecure-listen', async () => {
    const { url } = await serve([...flagsFor(), '--insecure-listen']);
    expect(await getAs(NOBODY, `${url}/_ping`)).toBe('200 OK');
  });

  test('does not start where users cannot be told apart, unless it is told to', async () => {
    // In a user namespace that maps nobody, every user shows as the same number.
    const inNamespace = (...more: string[]) =>
      start('unshare', ['--user', process.execPath, SPECGATE, 'serve', ...flagsFor(), ...more]);
    const refused = inNamespace();
    await refused.until('a first line', () => refused.stderr);
    expect(refused.stderr).toMatch(
      /does not tell who connects .* unix socket, .*--docker-listen-cert.*--insecure-listen/,
    );
    expect(await refused.exited).toBe(2);
    const allowed = inNamespace('--insecure-listen');
    await allowed.until('it is ready', () => allowed.stderr.includes('"ready"'));
  });

  test('is reported by doctor', async () => {
    expect((await command(['doctor', ...flagsFor()])).stdout).toMatch(/ok .* only the sidecar's own user and root/);
    expect((await command(['doctor', ...flagsFor(), '--insecure-listen'])).stdout).toMatch(/warn .*whoever can reach/);
  });
});

suite("a user's client certificate", ['root', 'nomad', 'etcd', 'etcdctl', 'openssl'], () => {
  let etcd: Etcd;
  let nomad: Nomad;
  let ca: string;
  let own: { cert: string; key: string };
  beforeAll(async () => {
    const authority = await createAuthority();
    [ca, own] = [authority.ca, await authority.issue('/')];
    [etcd, nomad] = await Promise.all([
      startEtcd({ tls: { ca, server: own, client: own } }),
      startNomad({ tls: true }),
    ]);
  });

  test.each([[[]], [['--wait']]])('for etcd is not lent by run %j', async (flags: string[]) => {
    const env = { ETCDCTL_ENDPOINTS: etcd.url, ETCDCTL_CACERT: ca, ETCDCTL_CERT: own.cert, ETCDCTL_KEY: own.key };
    const key = `key${flags.length}`;
    const put = clientAs(NOBODY, 'POST', JSON.stringify({ key: btoa(key), value: btoa('intruder') }));
    expect(await underRun(flags, put, 'ETCDCTL_ENDPOINTS', '/v3/kv/put', env)).toMatch(REFUSED);
    expect((await etcd.ctl.run(['get', key])).stdout).toBe('');
    const ownPut = await command(['run', '--', program('etcdctl'), 'put', key, 'mine'], env);
    expect(ownPut).toMatchObject({ code: 0, stdout: 'OK\n' });
  });

  test('for Nomad is not lent by serve', async () => {
    await nomad.api.ok('PUT', '/v1/var/shop', { Items: { password: 'hunter2' } });
    const { ca: NOMAD_CACERT, cert: NOMAD_CLIENT_CERT, key: NOMAD_CLIENT_KEY } = nomad.tls;
    const env = { NOMAD_ADDR: nomad.url, NOMAD_CACERT, NOMAD_CLIENT_CERT, NOMAD_CLIENT_KEY };
    const flags = ['--nomad-listen', 'http://127.0.0.1:0'];
    const url = `${(await startSidecar(flags, { env })).logs('ready')[0].listen.nomad}/v1/var/shop`;
    expect(await getAs(NOBODY, url)).toMatch(REFUSED);
    expect(await getAs(0, url)).toContain('hunter2');
  });

  test('is not lent by a run whose upstream is the sidecar that holds it', async () => {
    const files = Object.entries(nomad.tls).flatMap(([part, path]) => [`--nomad-upstream-${part}`, path]);
    const flags = ['--nomad-listen', 'http://127.0.0.1:0', '--nomad-upstream', nomad.url, ...files];
    const leaderAs = async (uid: number, NOMAD_ADDR: string) =>
      underRun([], clientAs(uid), 'NOMAD_ADDR', '/v1/status/leader', { NOMAD_ADDR });
    const [closed, open] = await Promise.all(
      [flags, [...flags, '--insecure-listen']].map(async (args) => (await startSidecar(args)).logs('ready')[0].listen),
    );
    expect(await leaderAs(NOBODY, closed.nomad)).toMatch(REFUSED);
    expect(await leaderAs(0, closed.nomad)).toMatch(/^200 /);
    expect(await leaderAs(NOBODY, open.nomad)).toMatch(/^200 /);
  });

  // The lab's Swift has no TLS.
  test('for Swift is not lent by run', async () => {
    const [authority, cert, key] = [ca, own.cert, own.key].map((path) => readFileSync(path));
    const server = createServer({ ca: authority, cert, key, requestCert: true }, (_request, reply) => reply.end('{}'));
    closeLater(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const OS_AUTH_URL = `https://127.0.0.1:${(server.address() as { port: number }).port}/v3`;
    const env = { OS_AUTH_URL, OS_CACERT: ca, OS_CERT: own.cert, OS_KEY: own.key };
    const as = (uid: number) => underRun(['--swift-upstream', OS_AUTH_URL], clientAs(uid), 'OS_AUTH_URL', '', env);
    expect(await as(NOBODY)).toMatch(REFUSED);
    expect(await as(0)).toBe('200 {}');
  });
});
