// Under `run`, a docker call changes the Swarm that it changes directly, or is refused. Each case is run both ways.
import { once } from 'node:events';
import { copyFileSync, cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  closeLater,
  createAuthority,
  createService,
  docker,
  program,
  ROOT,
  run,
  SPECGATE,
  type Swarm,
  serviceSpec,
  startSwarm,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { installSudo } from './programs.ts';

type Name = 'prod' | 'staging';
/** How the user's shell names a daemon. With `socket`, nothing does, and prod is at the default socket. */
type Setup = 'context' | 'variable' | 'socket' | 'host' | 'tls';
type Outcome = `${Name} ${'guarded' | 'warned'}` | 'refused';

/** dockerode, like the other SDKs, reads DOCKER_HOST and knows no contexts. */
const SDK = `const service = new (require('dockerode'))().getService('web');
service.inspect().then(({ Spec, Version }) => service.update({ ...Spec, Labels: { mark: process.env.MARK }, version: Version.Index }))`;
/** A plugin reaches the daemon through the CLI that started it, with that CLI's variables. */
const PLUGIN = `#!/bin/sh
[ "$1" != docker-cli-plugin-metadata ] || exec echo '{"SchemaVersion":"0.1.0","Vendor":"lab"}'
exec "$DOCKER_CLI_PLUGIN_ORIGINAL_CLI_COMMAND" $UPDATE`;

suite('a docker call under `run`', ['swarm', 'docker-20', 'docker-29', 'openssl'], () => {
  const swarms = {} as Record<Name, Swarm>;
  const tcp = {} as Record<Name, string>;
  let contexts: string;
  let certificates: string;
  let marks = 0;

  beforeAll(async () => {
    const pki = await createAuthority();
    const own = { ca: pki.ca, ...(await pki.issue('/CN=lab')) };
    certificates = tempDir();
    for (const [name, path] of Object.entries(own)) copyFileSync(path, join(certificates, `${name}.pem`));
    const pem = Object.fromEntries(Object.entries(own).map(([name, path]) => [name, readFileSync(path)]));
    contexts = tempDir();
    const startOne = async (name: Name) => {
      const swarm = await startSwarm();
      await createService(swarm.api, { ...serviceSpec('web'), Mode: { Replicated: { Replicas: 0 } } });
      const gateway = createServer({ ...pem, requestCert: true }, (client) => {
        const daemon = connect(swarm.socket).on('error', () => client.destroy());
        client
          .on('error', () => daemon.destroy())
          .pipe(daemon)
          .pipe(client);
      });
      closeLater(gateway);
      await once(gateway.listen(0, '127.0.0.1'), 'listening');
      swarms[name] = swarm;
      tcp[name] = `tcp://127.0.0.1:${(gateway.address() as AddressInfo).port}`;
    };
    await Promise.all([startOne('prod'), startOne('staging')]);
    const files = Object.entries(own).map(([name, path]) => `${name}=${path}`);
    const endpoints = { prod: `host=${tcp.prod},${files.join(',')}`, staging: `host=${swarms.staging.host}` };
    for (const [name, endpoint] of Object.entries(endpoints))
      await docker(swarms.prod.host, 'docker-20').must([
        '--config',
        contexts,
        'context',
        'create',
        name,
        '--docker',
        endpoint,
      ]);
    mkdirSync(join(contexts, 'cli-plugins'));
    writeFileSync(join(contexts, 'cli-plugins/docker-mark'), PLUGIN, { mode: 0o755 });
  });

  function configWith(currentContext?: Name) {
    const folder = join(tempDir(), "it's a config");
    cpSync(contexts, folder, { recursive: true });
    writeFileSync(join(folder, 'config.json'), JSON.stringify({ currentContext }));
    return folder;
  }

  describe.each(['docker-20', 'docker-29'] as const)('from %s', (cli) => {
    /** Runs a shell line, in which $UPDATE is the arguments that mark the service, and says what came of it. */
    async function attempt(setup: Setup, line: string) {
      const bin = tempDir();
      writeFileSync(join(bin, 'docker'), `#!/bin/sh\nexec '${program(cli)}' "$@"`, { mode: 0o755 });
      writeFileSync(join(bin, 'specgate'), `#!/bin/sh\nexec '${process.execPath}' '${SPECGATE}' "$@"`, { mode: 0o755 });
      installSudo(bin);
      const MARK = String(++marks);
      const env = {
        PATH: `${bin}:${process.env.PATH}`,
        SPECGATE_LOG_LEVEL: 'info',
        NOMAD_ADDR: 'http://127.0.0.1:1',
        DOCKER_CONFIG: configWith(setup === 'context' ? 'prod' : undefined),
        ...(setup === 'variable' && { DOCKER_CONTEXT: 'prod' }),
        ...(setup === 'host' && { DOCKER_HOST: swarms.prod.host, DOCKER_CONTEXT: 'staging' }),
        ...(setup === 'tls' && { DOCKER_HOST: tcp.prod, DOCKER_TLS_VERIFY: '1', DOCKER_CERT_PATH: certificates }),
        MARK,
        SDK,
        UPDATE: `service update -d --label-add mark=${MARK} web`,
        BY_PATH: join(bin, 'docker'),
        OTHER: configWith('staging'),
        EMPTY: tempDir(),
        PROD: swarms.prod.host,
        TLS_FLAGS: `--tlsverify --tlscacert ${certificates}/ca.pem --tlscert=${certificates}/cert.pem --tlskey ${certificates}/key.pem`,
        STAGING: swarms.staging.host,
        STAGING_TLS: tcp.staging,
      };
      // The line gets a /var/run of its own, so that the default socket is one of the lab's.
      const isolate = 'mount -t tmpfs tmpfs /var/run && ln -s "$0" /var/run/docker.sock && eval "$1"';
      const usual = swarms[setup === 'socket' ? 'prod' : 'staging'].socket;
      const result = await run('unshare', ['-m', 'sh', '-c', isolate, usual, line], { env, cwd: ROOT });
      const changed = [];
      for (const [name, { api }] of Object.entries(swarms))
        if ((await api.read('/services/web')).Spec.Labels?.mark === MARK) changed.push(name);
      const logged = result.stderr.split('\n').filter((text) => text.includes('"outcome"'));
      return { ...result, changed: changed.join(), logged: logged.length, config: env.DOCKER_CONFIG };
    }

    async function outcomeOf(setup: Setup, line: string) {
      const { changed, logged, code, stderr } = await attempt(setup, line);
      if (!changed) return code !== 0 && stderr.includes('specgate: refused') ? 'refused' : stderr;
      if (logged > 0) return `${changed} guarded`;
      return `${changed} ${/^specgate: .*(guarded|past the sidecar)/m.test(stderr) ? 'warned' : 'unnoticed'}`;
    }

    test.for<[Setup, string, Outcome]>([
      ['context', 'docker $UPDATE', 'prod guarded'],
      ['context', 'docker --config "$OTHER" $UPDATE', 'staging warned'],
      ['context', 'DOCKER_CONTEXT=staging docker $UPDATE', 'staging warned'],
      ['context', 'docker -Dc staging $UPDATE', 'staging warned'],
      ['context', 'docker -c default $UPDATE', 'staging warned'],
      ['context', 'DOCKER_CONTEXT=staging $BY_PATH $UPDATE', 'staging warned'],
      ['context', 'docker mark', 'prod guarded'],
      ['context', 'node -e "$SDK"', 'staging warned'],
      ['variable', 'unset DOCKER_CONTEXT; docker $UPDATE', 'staging warned'],
      ['socket', 'DOCKER_CONFIG=$OTHER docker $UPDATE', 'staging warned'],
      ['socket', 'DOCKER_CONTEXT=staging docker mark', 'staging warned'],
      ['socket', 'docker -l error --config="$EMPTY" $UPDATE', 'prod guarded'],
      ['socket', 'node -e "$SDK"', 'prod guarded'],
      ['socket', '$BY_PATH $UPDATE', 'prod guarded'],
      ['socket', '$BY_PATH --config "$OTHER" $UPDATE', 'refused'],
      ['socket', 'docker context use staging; $BY_PATH $UPDATE', 'staging warned'],
      ['socket', 'export DOCKER_CONTEXT=staging; $BY_PATH $UPDATE', 'staging warned'],
      ['socket', 'DOCKER_HOST=${DOCKER_HOST:-$STAGING} docker $UPDATE', 'staging warned'],
      ['socket', 'DOCKER_HOST=${DOCKER_HOST:-$PROD} docker $UPDATE', 'prod guarded'],
      ['socket', 'DOCKER_HOST=${DOCKER_HOST:-unix:///var/run/docker.sock} node -e "$SDK"', 'prod guarded'],
      ['socket', 'docker --context default $UPDATE', 'prod guarded'],
      ['socket', 'docker --context prod $UPDATE', 'prod guarded'],
      ['socket', 'sudo docker $UPDATE', 'prod guarded'],
      ['socket', 'sudo -n DOCKER_CONFIG="$OTHER" docker $UPDATE', 'staging warned'],
      ['context', 'docker --context prod $UPDATE', 'prod guarded'],
      ['host', 'sudo docker $UPDATE', 'staging warned'],
      ['host', 'sudo docker -H "$DOCKER_HOST" $UPDATE', 'prod guarded'],
      ['tls', 'sudo -E docker $UPDATE', 'prod guarded'],
      ['host', 'DOCKER_CONFIG=$OTHER docker $UPDATE', 'prod guarded'],
      ['host', 'unset DOCKER_HOST DOCKER_CONFIG; docker --config "$OTHER" $UPDATE', 'staging warned'],
      ['tls', 'docker $UPDATE', 'prod guarded'],
      ['tls', 'docker -H "$DOCKER_HOST" $UPDATE', 'prod guarded'],
      ['tls', 'docker $TLS_FLAGS -H "$DOCKER_HOST" $UPDATE', 'prod guarded'],
      ['tls', 'DOCKER_HOST=$STAGING_TLS docker $UPDATE', 'staging warned'],
      ['tls', 'docker -H $STAGING_TLS $UPDATE', 'staging warned'],
    ])('with prod by %s, the script `%s`: %s', async ([setup, script, expected]) => {
      expect((await attempt(setup, script)).changed).toBe(expected.startsWith('prod') ? 'prod' : 'staging');
      expect(await outcomeOf(setup, `specgate run sh -c '${script}'`)).toBe(expected);
    });

    test.for<[Setup, string, Outcome]>([
      ['context', 'docker --config "$OTHER" $UPDATE', 'staging guarded'],
      ['socket', '$BY_PATH --config "$OTHER" $UPDATE', 'staging guarded'],
      ['socket', 'docker --context staging $UPDATE', 'staging guarded'],
      ['socket', 'sudo docker $UPDATE', 'prod guarded'],
      ['tls', 'docker -H $STAGING_TLS $UPDATE', 'staging guarded'],
      ['context', 'docker -DH=$STAGING_TLS $TLS_FLAGS $UPDATE', 'staging guarded'],
      ['context', '--docker-upstream $PROD docker -H $STAGING $UPDATE', 'staging warned'],
      ['context', 'docker --tlsverify $UPDATE', 'prod guarded'],
      ['socket', `specgate run sh -c 'DOCKER_CONTEXT=staging docker $UPDATE'`, 'staging warned'],
      ['socket', 'env DOCKER_CONTEXT=staging specgate run docker $UPDATE', 'staging guarded'],
      ['context', `--docker-upstream $STAGING sh -c 'docker $UPDATE'`, 'staging guarded'],
      ['variable', '--docker-upstream $STAGING node -e "$SDK"', 'staging guarded'],
      ['variable', `--docker-upstream $STAGING specgate run sh -c 'docker $UPDATE'`, 'staging guarded'],
      ['variable', `--docker-upstream $STAGING sh -c 'DOCKER_CONTEXT=prod docker $UPDATE'`, 'prod warned'],
      ['context', `--docker-upstream $STAGING sh -c 'docker context use prod; docker $UPDATE'`, 'prod warned'],
    ])('with prod by %s, `specgate run %s`: %s', async ([setup, rest, expected]) => {
      expect(await outcomeOf(setup, `specgate run ${rest}`)).toBe(expected);
    });

    test('follows `docker context use`, whose effect outlasts the run', async () => {
      const script = 'docker context use staging; docker $UPDATE';
      const { changed, stderr, config } = await attempt('context', `specgate run sh -c '${script}'`);
      expect(changed).toBe('staging');
      expect(stderr).toContain(`specgate: a call of docker is not guarded: it goes to ${swarms.staging.host},`);
      expect(JSON.parse(readFileSync(join(config, 'config.json'), 'utf8')).currentContext).toBe('staging');
    });

    test.for<[Setup, string]>([
      ['context', `specgate run sh -c 'docker $UPDATE'`],
      ['context', 'specgate run docker --context prod $UPDATE'],
      ['socket', 'specgate run --docker-upstream $PROD docker $UPDATE'],
      ['socket', `specgate run sh -c 'sudo docker $UPDATE'`],
    ])('with prod by %s, passes through both sidecars of `specgate run %s`', async ([setup, inner]) => {
      expect(await attempt(setup, `specgate run ${inner}`)).toMatchObject({ changed: 'prod', logged: 2 });
    });

    test('goes where this CLI sends it when DOCKER_HOST is set but empty', async () => {
      const { changed } = await attempt('context', 'DOCKER_HOST= docker $UPDATE');
      expect(changed).not.toBe('');
      expect((await attempt('context', 'DOCKER_HOST= specgate run docker $UPDATE')).changed).toBe(changed);
    });

    test("does not get the sidecar's certificate when it brings other ones", async () => {
      const script = 'DOCKER_CERT_PATH=$EMPTY docker $UPDATE';
      expect(await attempt('tls', script)).toMatchObject({ code: 1, changed: '' });
      expect(await attempt('tls', `specgate run sh -c '${script}'`)).toMatchObject({ code: 1, changed: '' });
    });
  });
});
