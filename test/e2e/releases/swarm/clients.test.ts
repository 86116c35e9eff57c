// A whole deploy with other clients and transports, a restarting daemon, a terminal, and commands that it refuses.
import { copyFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import {
  createAuthority,
  createService,
  edit,
  must,
  program,
  SPECGATE,
  start,
  startCollector,
  startLan,
  startSshd,
  startSwarm,
  startTap,
  tempDir,
  unique,
} from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, ended, service, shell, useStacks } from './stacks.ts';

const NEEDS = ['swarm', 'docker', 'docker-py', 'openssl', 'ssh', 'ssh-keygen', 'sshd', 'tmux'] as const;

suite('a whole deploy on Swarm', [...NEEDS], () => {
  let overTls: NodeJS.ProcessEnv;
  const lab = useStacks(async () => {
    const pki = await createAuthority();
    const own = await pki.issue('/CN=daemon');
    const config = { tlsverify: true, tlscacert: pki.ca, tlscert: own.cert, tlskey: own.key };
    const swarm = await startSwarm({ config, hosts: ['tcp://0.0.0.0:2376'] });
    const [address] = (await startLan([swarm])).addresses;
    const files = { ca: pki.ca, ...(await pki.issue('/CN=user')) };
    overTls = { DOCKER_HOST: `tcp://${address}:2376`, DOCKER_TLS: '1', DOCKER_CERT_PATH: tempDir() };
    for (const [name, path] of Object.entries(files)) copyFileSync(path, join(overTls.DOCKER_CERT_PATH, `${name}.pem`));
    return swarm;
  });

  /** A release whose tasks wait for a node label. */
  function held(tag: string) {
    const gate = unique('gate');
    return {
      part: service(tag, { deploy: { placement: { constraints: [`node.labels.${gate}==open`] } } }),
      open: () => edit(lab.swarm.api, `/nodes/${lab.swarm.nodeId}`, (node) => (node.Labels[gate] = 'open')),
    };
  }

  test.for(['ssh', 'TLS'])('deploys and undoes over %s', async (transport) => {
    const sshd = transport === 'ssh' ? await startSshd({ DOCKER_HOST: lab.swarm.host }) : undefined;
    const env = sshd ? { DOCKER_HOST: sshd.url, PATH: sshd.PATH } : overTls;
    const stack = lab.stack();
    const first = await lab.run(['--atomic'], stack.command({ a: service('1'), z: service('1') }), { env });
    expect(first.code, first.stderr).toBe(0);
    const { code, stderr } = await lab.run(['--atomic'], stack.command({ a: service('2'), z: crashing('2') }), { env });
    expect({ code, running: await stack.running() }, stderr).toEqual({ code: 3, running: { a: ['1'], z: ['1'] } });
    expect(await lab.specgate(['locks'], { env })).toMatchObject({ code: 0, stdout: '' });
  });

  test("undoes docker-py's writes", async () => {
    const stack = lab.stack();
    await stack.seed({ a: service('1') });
    const { Spec } = await stack.inspect('a');
    const script = `
import docker
client = docker.from_env(version='1.41')
client.services.get('${stack.name}_a').update(env=['RELEASE=2'])
client.services.create('busybox:lab', ['false'], restart_policy={'Condition': 'none'})`;
    const env = { PYTHONPATH: dirname(dirname(realpathSync(program('docker-py')))) };
    const count = async () => (await lab.swarm.api.read('/services')).length;
    const before = await count();
    const { code, stderr } = await lab.run(['--atomic', '--lock=py'], ['python3', '-c', script], { env });
    expect({ code, running: await stack.running() }, stderr).toEqual({ code: 3, running: { a: ['1'] } });
    expect([(await stack.inspect('a')).Spec, await count()]).toEqual([Spec, before]);
  });

  test('--retry gets through the edits of several CLIs, of which only one lands without it', async () => {
    const { ID } = await createService(lab.swarm.api);
    async function race(keys: string[], flags: string[]) {
      // No write is passed on until every CLI has read the service.
      let release: () => void;
      const allRead = new Promise<void>((resolve) => (release = resolve));
      const beforeWrite = () => (tap.writes().length < keys.length ? allRead : release());
      const tap = await startTap(lab.swarm.host, { beforeWrite });
      const update = (key: string) => [program('docker'), 'service', 'update', '-d', `--label-add=${key}=1`, ID];
      const results = await Promise.all(
        keys.map((key) => lab.run(flags, update(key), { env: { DOCKER_HOST: tap.host } })),
      );
      const { Labels } = (await lab.swarm.api.read(`/services/${ID}`)).Spec;
      return {
        passed: results.filter(({ code }) => code === 0).length,
        kept: keys.filter((key) => Labels[key]).length,
      };
    }
    expect(await race(['a', 'b', 'c', 'd'], [])).toEqual({ passed: 1, kept: 1 });
    expect(await race(['e', 'f', 'g', 'h'], ['--retry=3'])).toEqual({ passed: 4, kept: 4 });
    const other = await lab.run(['--retry=3'], shell('echo once', 'docker service update missing'));
    expect(other).toMatchObject({ code: 1, stdout: 'once\n' });
  });

  test('starts no command that it cannot guard', async () => {
    const stack = lab.stack();
    const [cli, ...deploy] = stack.command({ a: service('1') });
    // Any server will do for Nomad's address, since no call is made.
    const { url: nomad } = await startCollector();
    const absent = `--docker-upstream=unix://${tempDir()}/absent.sock`;
    const refusals: [string[], string[], NodeJS.ProcessEnv, string][] = [
      [['--atomic'], shell([cli, ...deploy]), {}, '--atomic needs --lock NAME'],
      [['--atomic', absent], [cli, '-H', lab.swarm.host, ...deploy], {}, 'the deploy cannot be guarded'],
      [['--wait'], [cli, ...deploy], { DOCKER_HOST: 'ssh://me:secret@far' }, 'the deploy cannot be guarded'],
      [['--lock=shop'], shell([cli, ...deploy]), { NOMAD_ADDR: nomad }, 'cannot tell which cluster'],
    ];
    for (const [flags, command, env, message] of refusals) {
      expect(await lab.run(flags, command, { env })).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(message),
      });
    }
    expect(await stack.services()).toEqual([]);
  });

  test('draws one live line for each service on a terminal', async () => {
    const stack = lab.stack();
    const { part, open } = held('1');
    const socket = ['-S', join(tempDir(), 'tmux'), '-f', '/dev/null'];
    const server = start(program('tmux'), [...socket, '-D'], { env: { DOCKER_HOST: lab.swarm.host, CI: undefined } });
    const tmux = (...args: string[]) => must(program('tmux'), [...socket, '-N', ...args]);
    await server.until('tmux', () => tmux('start-server').then(() => true));
    const command = [
      process.execPath,
      SPECGATE,
      'run',
      '--atomic',
      '--',
      ...stack.command({ a: part, b: service('1') }),
    ];
    await tmux('new-session', '-d', '-x', '160', '-y', '40', ...shell(command, 'read _'));
    const screenWith = (pattern: RegExp) =>
      server.until(
        String(pattern),
        async () => {
          const screen = (await tmux('capture-pane', '-p')).replaceAll(stack.name, 'shop');
          return pattern.test(screen) && screen.split('\n').filter((line) => /^(specgate:| {2}\w)/.test(line));
        },
        80_000,
      );

    expect(await screenWith(/_b: healthy.*\n.*no suitable node/)).toEqual([
      'specgate: service shop_b: healthy: 1 of 1 running',
      expect.stringMatching(/^ {2}service shop_a: 0 of 1 running; no suitable node/),
    ]);
    await open();
    expect(await screenWith(/is live/)).toEqual([
      'specgate: service shop_b: healthy: 1 of 1 running',
      'specgate: service shop_a: healthy: 1 of 1 running',
      'specgate: the deploy succeeded',
      'specgate:   deployed: shop_a, shop_b',
      'specgate:   revision 1 of "shop" is live',
    ]);
    await tmux('kill-server');
  });

  test('rides out a restart of the daemon during the wait, and keeps its lock', async () => {
    const stack = lab.stack();
    const { part, open } = held('1');
    const run = lab.start(['run', '--atomic', '--', ...stack.command({ a: part })]);
    await run.until('the wait', () => run.stderr.includes('no suitable node'), 80_000);
    await lab.swarm.restart(() => run.until('the outage', () => run.stderr.includes('cannot be read')));
    await open();
    const { code, stderr } = await ended(run);
    expect({ code, running: await stack.running() }, stderr).toEqual({ code: 0, running: { a: ['1'] } });
  }, 180_000);
});
