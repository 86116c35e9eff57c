// Under `run`, a request goes through a proxy exactly if it does without it. Docker and etcd are in their own files.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect } from 'node:net';
import { createServer } from 'node:tls';
import { beforeAll, expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import {
  closeLater,
  createAuthority,
  type Nomad,
  program,
  run,
  SWIFT,
  type Swift,
  s3Backend,
  s3Env,
  startNomad,
  startSwift,
  swiftBackend,
  swiftEnv,
  terraformProject,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { notLoopback, startProxy } from './proxies.ts';

suite('the nomad CLI', ['nomad', 'namespace', 'openssl'], () => {
  let agent: Nomad;
  let proxy: Awaited<ReturnType<typeof startProxy>>;
  beforeAll(async () => {
    [agent, proxy] = await Promise.all([startNomad(), startProxy()]);
  });
  const status = [program('nomad'), 'job', 'status'];

  test.for<[string, boolean]>([
    ['HTTP_PROXY=PROXY', true],
    ['http_proxy=http://PROXY/ HTTP_PROXY=', true],
    ['HTTP_PROXY=PROXY http_proxy=127.0.0.1:1 NO_PROXY=0.0.0.0:1,other no_proxy=*', true],
    ['HTTPS_PROXY=PROXY ALL_PROXY=PROXY', false],
    ['HTTP_PROXY=PROXY no_proxy=other,0.0.0.0/8', false],
    ['HTTP_PROXY=PROXY NOMAD_ADDR=LOOPBACK', false],
  ])('with %s uses the proxy: %s', async ([settings, expected]) => {
    const pairs = settings.split(' ').map((setting) => setting.split('='));
    const filled = pairs.map(([name, value]) => [
      name,
      value.replace('PROXY', proxy.address).replace('LOOPBACK', agent.url),
    ]);
    const env = { NOMAD_ADDR: notLoopback(agent.url), NOMAD_CLI_SHOW_HINTS: 'false', ...Object.fromEntries(filled) };
    expect((await run('env', status, { env })).code).toBe(0);
    const direct = proxy.take();
    expect(direct.length > 0).toBe(expected);
    expect(await command(['run', ...status], env)).toMatchObject({ code: 0, stderr: '' });
    expect(proxy.take()).toEqual(direct);
  });

  test('logs in to an https:// proxy', async () => {
    const { ca, issue } = await createAuthority();
    const { cert, key } = await issue('/CN=proxy');
    const secure = await startProxy('user:p@ss', { cert: readFileSync(cert), key: readFileSync(key) });
    const env = {
      NOMAD_ADDR: agent.url.replace('127.0.0.1', 'behind.test'),
      HTTP_PROXY: secure.url,
      SSL_CERT_FILE: ca,
    };
    expect((await run('env', status, { env })).code).toBe(0);
    expect(await command(['run', ...status], env)).toMatchObject({ code: 0, stderr: '' });
  });

  test('hears that the proxy refused a tunnel, and the password is not shown', async () => {
    const env = { NOMAD_ADDR: 'https://behind.test:1', HTTPS_PROXY: `http://user:secret@${proxy.address}` };
    const { stderr } = await command(['run', ...status], env);
    expect(stderr).toContain(`at https://behind.test:1 through the proxy at ${proxy.url} (CONNECT: status 407)`);
    expect(stderr).not.toContain('secret');
  });

  test('keeps its own address behind a SOCKS proxy, and `run` says why', async () => {
    const env = { NOMAD_ADDR: notLoopback(agent.url), HTTP_PROXY: 'socks5://127.0.0.1:1' };
    expect(await command(['run', 'printenv', 'NOMAD_ADDR'], env)).toMatchObject({
      stdout: `${env.NOMAD_ADDR}\n`,
      stderr: expect.stringContaining('nomad is not guarded: HTTP_PROXY names a SOCKS proxy'),
    });
    expect(await command(['run', '--wait', 'echo', 'started'], env)).toMatchObject({ code: 2, stdout: '' });
  });

  test('is joined by clients that do not exempt loopback, which must still reach the sidecar', async () => {
    const fetch = 'import os, urllib.request; urllib.request.urlopen(os.environ["NOMAD_ADDR"] + "/v1/jobs")';
    const env = { NOMAD_ADDR: notLoopback(agent.url), http_proxy: proxy.url, no_proxy: 'other' };
    proxy.take();
    expect((await command(['run', 'python3', '-c', fetch], env)).code).toBe(0);
    expect(proxy.take()).toEqual([`GET ${env.NOMAD_ADDR}/v1/jobs`]);
  });
});

suite('Terraform behind a proxy', ['namespace', 'openssl', ...SWIFT, 'terraform-0.13', 'terraform-1'], () => {
  let swift: Swift;
  beforeAll(async () => {
    swift = await startSwift();
  });

  test('logs in to Swift and stores its state through HTTP_PROXY', async () => {
    const [proxy, container] = await Promise.all([startProxy(), swift.newContainer()]);
    const authUrl = swift.authUrl.replace('127.0.0.1', 'behind.test');
    const env = { ...swiftEnv(authUrl), HTTP_PROXY: proxy.url };
    const terraform = await terraformProject('terraform-0.13', swiftBackend(container), env);
    await terraform.must(['init']);
    const applied = await terraform.apply('proxied', [], { under: ['--swift-upstream', authUrl] });
    expect(applied).toMatchObject({ code: 0, stderr: '' });
    expect(await terraform.must(['output', 'value'])).toBe('proxied');
  });

  test('reaches S3 through HTTPS_PROXY, and trusts AWS_CA_BUNDLE', async () => {
    const [proxy, bucket, { ca, issue }] = await Promise.all([startProxy(), swift.newContainer(), createAuthority()]);
    const { cert, key } = await issue('/CN=s3', 'DNS:behind.test');
    const gateway = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (client) => {
      const server = connect(Number(new URL(swift.url).port), '127.0.0.1').on('error', () => client.destroy());
      client
        .on('error', () => server.destroy())
        .pipe(server)
        .pipe(client);
    });
    closeLater(gateway);
    await once(gateway.listen(0, '127.0.0.1'), 'listening');
    const url = `https://behind.test:${(gateway.address() as AddressInfo).port}`;
    const env = { ...s3Env(url), HTTPS_PROXY: proxy.url, AWS_CA_BUNDLE: ca };
    const terraform = await terraformProject('terraform-1', s3Backend(bucket), env);
    await terraform.must(['init']);
    expect(await terraform.apply('proxied', [], { under: ['--s3-upstream', url] })).toMatchObject({
      code: 0,
      stderr: '',
    });
    expect((await swift.direct.newest(`/${bucket}/terraform.tfstate`)).json.outputs.value.value).toBe('proxied');
  });
});
