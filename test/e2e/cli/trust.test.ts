// A certificate that Go's clients and servers accept is accepted by the sidecar, and one that they refuse is refused.
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  createAuthority,
  freePort,
  must,
  program,
  run,
  startNomadAgent,
  startSidecar,
  nomadPorts,
  serverRole,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

suite('with an intermediate as the only CA', ['namespace', 'openssl', 'nomad'], () => {
  let ca, stranger, client, server, url;
  beforeAll(async () => {
    const authority = await createAuthority({ intermediate: true });
    stranger = await createAuthority();
    ca = authority.ca;
    client = await authority.issue('/CN=client');
    server = await authority.issue('/CN=server');
    const ports = await nomadPorts();
    const tls = `tls {\n http = true\n ca_file = "${ca}"\n cert_file = "${server.cert}"\n key_file = "${server.key}"\n}`;
    await startNomadAgent(`${serverRole([])}\n${tls}`, { ports });
    url = `https://127.0.0.1:${ports.http}`;
    await waitFor('Nomad', () =>
      must(program('nomad'), ['server', 'members'], { env: { NOMAD_ADDR: url, NOMAD_CACERT: ca } }),
    );
  });

  const members = async (env) => (await run(program('nomad'), ['server', 'members'], { env })).code;
  async function sidecar(flags: string[], env = {}, scheme = 'http') {
    const listen = `${scheme}://127.0.0.1:${await freePort()}`;
    const started = await startSidecar(['--nomad-listen', listen, '--nomad-upstream', url, ...flags], { env });
    return Object.assign(started, { listen });
  }

  test("the upstream's certificate is trusted", async () => {
    expect(await members({ NOMAD_ADDR: (await sidecar(['--nomad-upstream-ca', ca])).listen })).toBe(0);
  });

  test.each([
    ['SSL_CERT_FILE', () => ca],
    ['SSL_CERT_DIR', () => dirname(ca)],
  ])("with no CA given, the system's store is the one in %s", async (name, value) => {
    const env = { [name]: value() };
    expect(await members({ NOMAD_ADDR: url, ...env })).toBe(0);
    expect(await members({ NOMAD_ADDR: (await sidecar([], env)).listen })).toBe(0);
  });

  test.each([
    ["the system's store", () => []],
    ["another's CA", () => ['--nomad-upstream-ca', stranger.ca]],
  ])('the upstream is refused under %s, and the log says why', async (_which, flags) => {
    expect(await members({ NOMAD_ADDR: url })).not.toBe(0);
    const refusing = await sidecar(flags());
    expect(await members({ NOMAD_ADDR: refusing.listen })).not.toBe(0);
    const line = await refusing.until('the cause', () => refusing.logs('TLS handshake refused')[0]);
    expect(line).toMatchObject({ upstream: 'nomad', cause: 'UNABLE_TO_VERIFY_LEAF_SIGNATURE' });
  });

  test("a listener admits that CA's clients and no others, and logs each cause once", async () => {
    const listenFlags = ['--nomad-listen-cert', server.cert, '--nomad-listen-key', server.key, '--nomad-listen-ca', ca];
    const guarded = await sidecar(['--nomad-upstream-ca', ca, ...listenFlags], {}, 'https');
    const as = ({ cert, key }: any) =>
      members({ NOMAD_ADDR: guarded.listen, NOMAD_CACERT: ca, NOMAD_CLIENT_CERT: cert, NOMAD_CLIENT_KEY: key });
    const other = await stranger.issue('/CN=client');
    expect(await as(client)).toBe(0);
    for (const refused of [{}, {}]) expect(await as(refused)).not.toBe(0);
    // Go would not offer a certificate of a CA that the listener did not name.
    const pem = { cert: readFileSync(other.cert), key: readFileSync(other.key), rejectUnauthorized: false };
    await expect(api(guarded.listen, {}, pem).get('/v1/jobs')).rejects.toThrow();
    await guarded.until('both causes', () => guarded.logs('TLS handshake refused').length > 1);
    expect(guarded.logs('TLS handshake refused').map(({ cause }) => cause)).toEqual([
      'ERR_SSL_PEER_DID_NOT_RETURN_A_CERTIFICATE',
      'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
    ]);
  });
});
