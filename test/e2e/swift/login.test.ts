// How a login is made to lead back to the sidecar. Keystone is scripted here, and real with `npm run test:keystone`.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  api,
  closeLater,
  createAuthority,
  freePort,
  SWIFT,
  specgate,
  swiftBackend,
  swiftClient,
  terraformProject,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { startSwiftSidecar, startSwiftTap } from './helpers.ts';
import { startKeystoneAndSwift } from './keystone.ts';

/** A server that answers every request itself, and records the Host of each. */
async function startServer(answer: (url: string) => object, headers = {}) {
  const hosts: string[] = [];
  const server = await startSwiftTap('http://127.0.0.1:1', (incoming, response) => {
    hosts.push(incoming.headers.host);
    const status = /^\/identity\/?$/.test(incoming.url) ? 300 : 200;
    response.writeHead(status, { 'Content-Type': 'application/json', ...headers });
    response.end(JSON.stringify(answer(incoming.url)));
  });
  return { ...server, hosts };
}

async function startCloud() {
  const storage = await startServer(() => ({}));
  const compute = { type: 'compute', endpoints: [{ interface: 'public', url: 'https://nova.invalid/v2.1' }] };
  const store = (field: string) => ({
    type: 'object-store',
    endpoints: [{ interface: 'public', [field]: `${storage.url}/swift/v1/AUTH_a` }],
  });
  const version = { id: 'v3.14', links: [{ rel: 'self', href: 'https://keystone.invalid/identity/v3/' }] };
  const keystone = await startServer(
    (url) => {
      if (url.includes('/v2.0/tokens')) return { access: { serviceCatalog: [compute, store('publicURL')] } };
      if (url.includes('/auth/tokens')) return { token: { catalog: [compute, store('url')] } };
      return url.endsWith('/v3') ? { version } : { versions: { values: [version] } };
    },
    { 'X-Subject-Token': 'token' },
  );
  const authUrl = `${keystone.url}/identity/v3`;
  return { storage, keystone, compute, authUrl, sidecar: await startSwiftSidecar(authUrl) };
}

const storageUrlIn = ({ json }): string => json.token.catalog[1].endpoints[0].url;

suite('a login through the swift front', ['namespace', 'openssl'], () => {
  let cloud: Awaited<ReturnType<typeof startCloud>>;
  beforeAll(async () => {
    cloud = await startCloud();
  });

  test('leads storage through the sidecar, names a new run each time, and leaves other services alone', async () => {
    const { sidecar, storage, compute } = cloud;
    const [made, checked, old] = [
      await api(sidecar.url).post('/identity/v3/auth/tokens', {}),
      await api(sidecar.url).get('/identity/v3/auth/tokens'),
      await api(sidecar.url).post('/identity/v2.0/tokens', {}),
    ];
    expect(made.headers['x-subject-token']).toBe('token');
    expect(made.json.token.catalog[0]).toEqual(compute);
    const urls = [storageUrlIn(made), storageUrlIn(checked), old.json.access.serviceCatalog[1].endpoints[0].publicURL];
    expect(new Set(urls).size).toBe(3);
    for (const url of urls) {
      expect(new URL(url).origin).toBe(sidecar.url);
      await swiftClient(url, 'token').send('GET', '/c/a%20b?format=json');
      expect(storage.requests.splice(0)).toEqual(['GET /swift/v1/AUTH_a/c/a%20b?format=json']);
      expect(`http://${storage.hosts.pop()}`).toBe(storage.url);
    }
    // The lock is found below a storage URL of any depth.
    expect((await swiftClient(urls[0], 'token').send('PUT', '/c/a.lock', '{"ID":"a"}')).status).toBe(409);
    expect(storage.requests.splice(0)).toEqual(['GET /swift/v1/AUTH_a/c/a.lock']);
  });

  test('leads an auth URL without a version to the sidecar', async () => {
    const through = api(cloud.sidecar.url);
    const links = [{ rel: 'self', href: `${cloud.sidecar.url}/identity/v3/` }];
    expect(await through.get('/identity/')).toMatchObject({ status: 300, json: { versions: { values: [{ links }] } } });
    expect((await through.get('/identity/v3')).json.version.links).toEqual(links);
  });

  test('is the only way to make the sidecar dial a server', async () => {
    const { sidecar, storage, keystone, authUrl } = cloud;
    const { pathname } = new URL(storageUrlIn(await api(sidecar.url).post('/identity/v3/auth/tokens', {})));
    const restarted = api((await startSwiftSidecar(authUrl)).url);
    // An object may hold anything, also something that reads like a catalog.
    expect(storageUrlIn(await restarted.get('/v1/AUTH_a/c/identity/v3/auth/tokens'))).toContain(storage.url);
    expect(await restarted.get(pathname)).toMatchObject({ status: 401, text: expect.stringContaining('log in again') });
    expect(storage.requests).toEqual([]);

    await restarted.post('/identity/v3/auth/tokens', {}, { Host: 'sidecar.invalid' });
    expect(`http://${keystone.hosts.at(-1)}`).toBe(keystone.url);
    expect((await restarted.get(pathname)).status).toBe(200);
  });

  test('checks the certificates of Keystone and of Swift as the OS_ variables say', async () => {
    const authority = await createAuthority();
    const { cert, key } = await authority.issue('/CN=cloud');
    async function startTlsServer(body: object) {
      const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (_request, response) =>
        response.end(JSON.stringify(body)),
      );
      const port = await freePort();
      closeLater(server);
      await once(server.listen(port, '127.0.0.1'), 'listening');
      return `https://127.0.0.1:${port}`;
    }
    const endpoints = [{ url: `${await startTlsServer({})}/v1/AUTH_a` }];
    const authUrl = `${await startTlsServer({ token: { catalog: [{}, { type: 'object-store', endpoints }] } })}/v3`;
    async function statusWith(env: object) {
      const sidecar = await startSwiftSidecar(authUrl, [], { env: { OS_AUTH_URL: authUrl, ...env } });
      const login = await api(sidecar.url).post('/v3/auth/tokens', {});
      return login.status === 200 ? (await swiftClient(storageUrlIn(login), 't').send('GET', '')).status : login.status;
    }
    const forAnotherCloud = { OS_INSECURE: 'true', OS_AUTH_URL: 'https://other.invalid/v3' };
    const envs = [{ OS_CACERT: authority.ca }, { OS_INSECURE: 'true' }, {}, forAnotherCloud];
    expect(await Promise.all(envs.map(statusWith))).toEqual([200, 200, 502, 502]);
  });

  test('fails in Keystone’s shape', async () => {
    const reply = await api(cloud.sidecar.url).post('/identity/v3/auth/tokens', {}, { Host: 'a b' });
    expect(reply.json).toEqual({
      error: { code: 400, title: 'Bad Request', message: expect.stringContaining('Host') },
    });
  });

  test('starts at the OS_AUTH_URL that `run` sets', async () => {
    const args = ['run', '--swift-upstream', `${cloud.authUrl}/`, '--', 'sh', '-c', 'echo "$OS_AUTH_URL"'];
    const { stdout } = await specgate(args);
    expect(stdout).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/identity\/v3\n$/);
    expect(stdout).not.toContain(cloud.keystone.url);
  });
});

// Not a skip, which CI counts as a failure.
if (process.env.LAB_KEYSTONE) {
  suite('a real Keystone', ['namespace', ...SWIFT, 'keystone', 'terraform-0.13'], () => {
    let keystone: Awaited<ReturnType<typeof startKeystoneAndSwift>>;
    beforeAll(async () => {
      keystone = await startKeystoneAndSwift();
    }, 600_000);

    describe.each([
      ['password', '/v3'],
      ['password', ''],
      ['token', '/v3'],
      ['token and project', '/v3'],
      ['application credential', '/v3'],
    ])('by %s, at "%s"', (login, path) => {
      test('Terraform’s lock and state are guarded, and `doctor` logs in', async () => {
        const env = { ...keystone.logins[login], OS_AUTH_URL: keystone.url + path };
        const flags = ['--swift-upstream', env.OS_AUTH_URL];
        const terraform = await terraformProject('terraform-0.13', swiftBackend('state'), env);
        await terraform.must(['init']);
        const under = [...flags, '--log-level', 'info'];
        const { code, stderr } = await terraform.apply(`${login}${path}`.replaceAll(' ', '-'), [], { under });
        expect(code, stderr).toBe(0);
        const steps = new Set(stderr.match(/(?<="lock\.step":")\w+/g));
        expect(steps).toEqual(new Set(['acquire', 'write', 'release']));
        expect((await specgate(['doctor', ...flags], { env })).stdout).toMatch(
          /ok +the credentials open .*\n +ok +Swift/,
        );
      }, 300_000);
    });
  });
}
