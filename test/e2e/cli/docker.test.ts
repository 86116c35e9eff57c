// Each way in which the docker CLI finds its daemon, through `run` and `doctor`; and TLS on both sides of the front.
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  createAuthority,
  createService,
  docker,
  freePort,
  program,
  type Registry,
  run,
  type Swarm,
  startDaemon,
  startLan,
  startRegistry,
  startSidecar,
  startSshd,
  startSwarm,
  tempDir,
  touch,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { command, nowhere, SAVED_ONE } from '../../lab/commands.ts';
import { notLoopback, startGateway, startProxy } from './proxies.ts';

const COUNT_INPUT = ['run', '--rm', '-i', '--network', 'none', 'busybox:lab', 'wc', '-c'];

suite('a Docker daemon', ['swarm', 'docker', 'docker-20', 'openssl', 'ssh', 'ssh-keygen', 'sshd'], () => {
  let swarm: Swarm;
  let registry: Registry;
  let pki: Awaited<ReturnType<typeof createAuthority>>;
  let tcp: string;
  const certificates = async (authority = pki) => {
    const [dir, { cert, key }] = [tempDir(), await authority.issue('/CN=user')];
    for (const [name, path] of Object.entries({ ca: pki.ca, cert, key })) copyFileSync(path, join(dir, `${name}.pem`));
    return dir;
  };

  beforeAll(async () => {
    pki = await createAuthority();
    const own = await pki.issue('/CN=daemon');
    const config = { tlsverify: true, tlscacert: pki.ca, tlscert: own.cert, tlskey: own.key };
    swarm = await startSwarm({ config, hosts: ['tcp://0.0.0.0:2376'] });
    const [address] = (await startLan([swarm])).addresses;
    // Its address is known only now.
    const named = await pki.issue('/CN=daemon', `IP:${address}`);
    await swarm.restart(() => (['cert', 'key'] as const).forEach((part) => copyFileSync(named[part], own[part])));
    tcp = `tcp://${address}:2376`;
    registry = await startRegistry(swarm);
  });

  /** A `service update` whose service is touched during its registry lookup. */
  async function racedUpdate() {
    const { ID } = await createService(swarm.api);
    registry.onLookup = () => touch(swarm.api, `/services/${ID}`);
    return ['service', 'update', '-d', '--image', `${registry.image}:v2`, ID];
  }

  async function expectSaved(env: NodeJS.ProcessEnv) {
    const result = await command(['run', '--', program('docker-20'), ...(await racedUpdate())], env);
    expect(result).toMatchObject({ code: 0, stderr: SAVED_ONE });
  }

  test('refuses the update directly, and takes it under `run` by DOCKER_HOST', async () => {
    expect((await docker(swarm.host, 'docker-20').run(await racedUpdate())).stderr).toContain('out of sequence');
    await expectSaved({ DOCKER_HOST: swarm.host });
  });

  test('is found by the TLS variables, and its certificate is checked', async () => {
    const env = {
      DOCKER_HOST: tcp.replace('tcp://', ''),
      DOCKER_TLS_VERIFY: '1',
      DOCKER_CERT_PATH: await certificates(),
    };
    await expectSaved(env);
    copyFileSync((await createAuthority()).ca, join(env.DOCKER_CERT_PATH, 'ca.pem'));
    const refused = await command(['run', '--', program('docker'), 'node', 'ls'], env);
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/cannot reach.*(CERT|VERIFY)/) });
    await expectSaved({ ...env, DOCKER_TLS_VERIFY: undefined, DOCKER_TLS: '1' });
  });

  test("is found by the CLI's own flags, and its certificate is checked as they say", async () => {
    const [dir, stranger] = [await certificates(), await createAuthority()];
    const own = ['-H', tcp, '--tlscert', `${dir}/cert.pem`, `--tlskey=${dir}/key.pem`];
    const under = (...args: string[]) => command(['run', '--', program('docker-20'), ...own, ...args]);
    const saved = await under('--tlsverify', '--tlscacert', pki.ca, ...(await racedUpdate()));
    expect(saved).toMatchObject({ code: 0, stderr: SAVED_ONE });
    for (const [flag, code] of [
      ['--tlsverify', 1],
      ['--tlsverify=false', 0],
    ] as const) {
      const args = [flag, '--tlscacert', stranger.ca, 'node', 'ls'];
      expect((await docker(undefined, 'docker-20').run([...own, ...args])).code).toBe(code);
      expect((await under(...args)).code).toBe(code);
    }
  });

  test('is found below the path at which a gateway serves it', async () => {
    const gateway = await startGateway(swarm.socket, '/clusters/a');
    const DOCKER_HOST = `${gateway}/clusters/a/`;
    expect((await docker(DOCKER_HOST, 'docker-20').run(await racedUpdate())).stderr).toContain('out of sequence');
    await expectSaved({ DOCKER_HOST });
    expect(await command(['run', '--', program('docker'), ...COUNT_INPUT], { DOCKER_HOST }, 'abc')).toMatchObject({
      code: 0,
      stdout: '3\n',
    });
    expect((await command(['doctor', '--docker-upstream', DOCKER_HOST])).code).toBe(0);
    expect((await command(['run', '--', program('docker'), 'node', 'ls'], { DOCKER_HOST: gateway })).code).toBe(1);
  });

  test.each([
    ['HTTPS_PROXY', 'CONNECT'],
    ['HTTP_PROXY', 'a request'],
  ])('is reached through %s, but for an attach, as the CLI does it', async (name, expected) => {
    const proxy = await startProxy();
    const host =
      name === 'HTTPS_PROXY'
        ? { DOCKER_HOST: tcp, DOCKER_TLS_VERIFY: '1', DOCKER_CERT_PATH: await certificates() }
        : { DOCKER_HOST: `${notLoopback(await startGateway(swarm.socket, '/a'))}/a` };
    const env = { ...host, [name]: proxy.url };
    // Under TLS the proxy sees only tunnels. Without it, an attach would show as a tunnel or by its path.
    const seen = () => new Set(proxy.take().map((line) => /^CONNECT|\/attach/.exec(line)?.[0] ?? 'a request'));
    expect(await run(program('docker'), COUNT_INPUT, { env, input: 'abc' })).toMatchObject({ stdout: '3\n' });
    expect(seen()).toEqual(new Set([expected]));
    expect(await command(['run', '--', program('docker'), ...COUNT_INPUT], env, 'abc')).toMatchObject({
      stdout: '3\n',
    });
    expect(seen()).toEqual(new Set([expected]));
    await expectSaved(env);
    await proxy.close();
    const cutOff = await command(['run', '--', program('docker'), 'node', 'ls'], env);
    expect(cutOff).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/cannot reach .* through the proxy at .*ECONNREFUSED/),
    });
  });

  test('is found by its context, whether a variable or the config file names it', async () => {
    const [dir, DOCKER_CONFIG] = [await certificates(), tempDir()];
    const cli = (...args: string[]) => docker(undefined).must(['context', ...args], { env: { DOCKER_CONFIG } });
    await cli('create', 'prod', '--docker', `host=${tcp},ca=${dir}/ca.pem,cert=${dir}/cert.pem,key=${dir}/key.pem`);
    await cli('create', 'other', '--docker', `host=${nowhere().DOCKER_HOST}`);
    await cli('use', 'other');
    await expectSaved({ DOCKER_HOST: undefined, DOCKER_CONFIG, DOCKER_CONTEXT: 'prod' });
    await cli('use', 'prod');
    await expectSaved({ DOCKER_HOST: undefined, DOCKER_CONFIG });
    const missing = await command(['doctor'], { DOCKER_HOST: undefined, DOCKER_CONFIG, DOCKER_CONTEXT: 'gone' });
    expect(missing).toMatchObject({ code: 2, stderr: expect.stringContaining('"gone" does not exist') });
  });

  test('is reached over ssh, with half-close, and a failed login is named', async () => {
    const { url, PATH } = await startSshd({ DOCKER_HOST: swarm.host });
    await expectSaved({ DOCKER_HOST: url, PATH });
    const piped = ['run', '--', program('docker'), ...COUNT_INPUT];
    const named = { DOCKER_HOST: `${url}${swarm.socket}`, PATH };
    expect(await command(piped, named, 'x'.repeat(1e6))).toMatchObject({ code: 0, stdout: '1000000\n' });

    const marker = join(tempDir(), 'ran');
    const odd = await command(['doctor'], { DOCKER_HOST: `${url}/a';:>${marker};'`, PATH });
    expect(odd.code).toBe(1);
    expect(() => readFileSync(marker)).toThrow('ENOENT');
    const stranger = await command(['doctor'], { DOCKER_HOST: url.replace('root', 'sshd2'), PATH });
    expect(stranger.stdout).toMatch(/fail .*Permission denied.*\n +fix: check that ssh logs in/);
  });

  test('is served with client certificates on both sides, which are rotated without a restart', async () => {
    const [first, second] = [await createAuthority(), await createAuthority()];
    const listener = { ca: join(tempDir(), 'ca.pem'), ...(await first.issue('/CN=sidecar')) };
    copyFileSync(first.ca, listener.ca);
    const upstream = { ca: pki.ca, ...(await first.issue('/CN=stranger')) };
    const flags = Object.entries({ listen: listener, upstream }).flatMap(([side, files]) =>
      Object.entries(files).flatMap(([name, path]) => [`--docker-${side}-${name}`, path]),
    );
    const url = `tcp://127.0.0.1:${await freePort()}`;
    await startSidecar(['--docker-listen', url, '--docker-upstream', tcp, ...flags]);
    const ping = async (trusted: string, signer?: typeof first) => {
      const paths = { ca: trusted, ...(await signer?.issue('/CN=client')) };
      const pem = Object.fromEntries(Object.entries(paths).map(([name, path]) => [name, readFileSync(path)]));
      return api(url, {}, pem)
        .get('/_ping')
        .then(
          ({ status }) => status,
          () => 'refused',
        );
    };
    const replace = (files: object, next: object) =>
      Object.keys(next).forEach((at) => copyFileSync(next[at], files[at]));

    expect([await ping(first.ca), await ping(first.ca, second), await ping(first.ca, first)]).toEqual([
      'refused',
      'refused',
      502,
    ]);
    replace(upstream, await pki.issue('/CN=sidecar'));
    expect(await ping(first.ca, first)).toBe(200);

    const { cert, key } = await second.issue('/CN=sidecar');
    replace(listener, { cert });
    expect(await ping(first.ca, first), 'halfway through').toBe(200);
    replace(listener, { key, ca: second.ca });
    expect([await ping(second.ca, first), await ping(second.ca, second)]).toEqual(['refused', 200]);
  });

  test('is examined by `doctor`, through both Swarm fronts', async () => {
    const flags = ['--docker-upstream', swarm.host, '--swarmkit-upstream', `unix://${swarm.controlSocket}`];
    const { ServerVersion } = await swarm.api.read('/info');
    const healthy = await command(['doctor', ...flags, '--docker-listen', 'tcp://127.0.0.1:2375']);
    expect(healthy.code).toBe(0);
    expect(healthy.stdout).toContain(`  ok    Docker ${ServerVersion}\n  ok    a manager`);
    expect(healthy.stdout).toContain("  ok    tcp://127.0.0.1:2375 serves only the sidecar's own user and root");
    expect(healthy.stdout).toMatch(/^swarmkit: .*\n {2}ok {4}a manager/m);

    const lone = await command(['doctor'], { DOCKER_HOST: (await startDaemon()).host });
    expect(lone.code).toBe(1);
    expect(lone.stdout).toContain('  fail  it is not in a Swarm\n        fix: run docker swarm init');
    expect(lone.stdout).toMatch(/^nomad: .*from NOMAD_ADDR\n +fail .*ECONNREFUSED.*\n +fix: .*correct NOMAD_ADDR/m);
  });

  test('is served with no flag at all, and `health` follows it', async () => {
    const admin = { SPECGATE_ADMIN_LISTEN: `http://127.0.0.1:${await freePort()}` };
    expect(await command(['health'], admin)).toMatchObject({ code: 1, stdout: expect.stringContaining('no sidecar') });
    // A /run of its own, for the usual listener.
    const wrapper = join(tempDir(), 'node');
    const script = `#!/bin/sh\nexec unshare -m sh -c 'mount -t tmpfs tmpfs /run && exec "$@"' sh ${process.execPath} "$@"\n`;
    writeFileSync(wrapper, script, { mode: 0o755 });
    const sidecar = await startSidecar([], { node: wrapper, env: { ...admin, DOCKER_HOST: swarm.host } });
    expect(Object.keys(sidecar.logs('ready')[0].listen)).toEqual(['docker', 'admin']);
    const through = api(`unix:///proc/${sidecar.pid}/root/run/specgate/docker.sock`);
    expect((await through.get('/_ping')).text).toBe('OK');
    expect(await command(['health'], admin)).toMatchObject({ code: 0, stdout: 'ok\n' });
    await swarm.kill();
    expect(await command(['health'], admin)).toMatchObject({ code: 1, stdout: expect.stringContaining(swarm.socket) });
  });
});
