// Stored releases on Swarm: what `releases` shows, what `rollback` does, and records that cannot be trusted.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { beforeAll, expect } from 'vitest';
import { edit, IMAGE, program, startScriptedUpstream, unique } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, expectExit, idle, service, shell, useStacks, WATCHFUL, withFlags } from './stacks.ts';

const textOf = ({ Spec }) => gunzipSync(Buffer.from(Spec.Data, 'base64')).toString();

suite('stored releases on Swarm', ['swarm', 'docker'], () => {
  const lab = useStacks();
  const { scenario } = lab;
  const specgate = async (code: number, ...args: string[]) => expectExit(await lab.specgate(args), code);
  const atomic = (code: number, command: string[], ...flags: string[]) =>
    specgate(code, 'run', '--atomic', ...flags, '--', ...command);
  const removeConfig = ({ ID }) => lab.swarm.api.ok('DELETE', `/configs/${ID}`);
  let refusesRecords: string;

  beforeAll(async () => {
    const gateway = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      if (body.includes('specgate.release.format')) return response.writeHead(403).end('{"message":"no configs"}');
      if (url.startsWith('/events')) return response.writeHead(502).end();
      const reply = await lab.swarm.api.send(method, url, body || undefined, headers);
      return response.writeHead(reply.status, reply.headers).end(reply.text);
    });
    refusesRecords = gateway.host;
  });

  scenario('say who deployed what, why one failed, which is live, and how the cluster has drifted', async (stack) => {
    const env = { GITHUB_SHA: 'c0ffee'.padEnd(40, '0') };
    expectExit(
      await lab.run(['--atomic', '--actor', 'job 7'], stack.command({ a: service('1'), b: idle('1') }), { env }),
      0,
    );
    const loud = service('a-secret-value', {
      command: ['sh', '-c', 'echo no database at $$RELEASE; exit 7'],
      deploy: { update_config: WATCHFUL },
    });
    const report = join(lab.dir, unique('report'));
    const failed = await atomic(3, stack.command({ a: loud, b: idle('1') }), '--report', report);
    expect(failed.stderr).toContain(`this was revision 2 of "${stack.name}"; revision 1 is live`);
    await edit(lab.swarm.api, `/services/${stack.name}_b`, (spec) => (spec.Labels.team = 'x'));

    const changed = [`${stack.name}_a`];
    expect(await stack.releases()).toMatchObject({
      format: 1,
      name: stack.name,
      live: 1,
      releases: [
        {
          revision: 1,
          status: 'deployed',
          actor: 'job 7',
          commit: env.GITHUB_SHA,
          changed: [...changed, `${stack.name}_b`],
        },
        { revision: 2, status: 'undone', changed },
      ],
    });
    const objects = [
      { name: changed[0], cause: expect.stringContaining('exit (7)'), undo: 'restored' },
      { verdict: 'healthy' },
    ];
    expect(JSON.parse(readFileSync(report, 'utf8'))).toMatchObject({ revision: 2, status: 'undone', exit: 3, objects });
    expect((await specgate(0, 'releases', stack.name)).stdout).toContain(
      `Revision 1 is live, but the cluster has drifted from it:\n  service ${stack.name}_b: Labels.team\n`,
    );
    expect((await specgate(0, 'releases', stack.name, '2')).stdout).not.toContain('no database');
    const { stdout } = await specgate(0, 'releases', stack.name, '2', '--logs', '5');
    expect(stdout).toContain('| no database at ');
    expect(stdout).not.toContain('a-secret-value');
  });

  scenario('a rollback changes what the revisions differ in, and runs no one-shot', async (stack) => {
    const once = (release: string) =>
      service(release, {
        command: ['true'],
        deploy: { restart_policy: { condition: 'none' }, labels: { 'specgate.wait': 'complete' } },
      });
    await atomic(0, stack.command({ web: service('1'), gone: idle('1'), migrate: once('1') }));
    await atomic(0, withFlags(stack.command({ web: service('2'), later: idle('2'), migrate: once('2') }), '--prune'));
    await edit(lab.swarm.api, `/services/${stack.name}_web`, (spec) => (spec.Mode.Replicated.Replicas = 2));
    const runs = (await stack.tasks('migrate')).length;

    const { stdout } = await specgate(0, 'rollback', stack.name, '--dry-run');
    expect(stdout).toContain('1 to create, 1 to change, 1 to remove');
    await specgate(3, 'rollback', stack.name, '--verify', 'false');
    expect(await stack.stored()).toEqual({ web: '2', later: '2', migrate: '2' });
    await specgate(0, 'rollback', stack.name);
    expect(await stack.running()).toEqual({ web: ['1', '1'], gone: [], migrate: [] });
    expect(await stack.tasks('migrate')).toHaveLength(runs);
    expect((await stack.releases()).releases.at(-1)).toMatchObject({ revision: 4, status: 'deployed', rollbackTo: 1 });
  });

  scenario(
    'a rollback writes nothing if a secret is gone, and no record holds a secret or credentials',
    async (stack) => {
      const file = join(lab.dir, unique('key'));
      writeFileSync(file, 'hunter2-hunter2');
      await atomic(
        0,
        stack.command({ a: idle('1'), b: idle('1', { secrets: ['key'] }) }, 'docker', { secrets: { key: { file } } }),
      );
      const { ID, Version, Spec } = await stack.inspect('a');
      const credentials = Buffer.from('{"username":"ci","password":"hunter2-hunter2"}').toString('base64url');
      const script = `require('http').request({ socketPath: process.env.DOCKER_HOST.slice(7), method: 'POST',
      path: '/services/${ID}/update?version=${Version.Index}', headers: { 'content-type': 'application/json',
      'x-registry-auth': '${credentials}' } }, (reply) => process.exit(reply.statusCode === 200 ? 0 : 1))
      .end(JSON.stringify(${JSON.stringify({ ...Spec, Labels: { ...Spec.Labels, edited: 'yes' } })}))`;
      await atomic(0, [process.execPath, '-e', script], '--lock', stack.name);
      await atomic(0, stack.command({ a: idle('2'), b: idle('2') }));
      const stored = (await stack.records()).map(textOf).join();
      expect(stored).toContain('"edited"');
      for (const secret of ['hunter2', btoa('hunter2-hunter2'), credentials]) expect(stored).not.toContain(secret);

      await lab.docker('secret', 'rm', `${stack.name}_key`);
      const { stderr } = await specgate(3, 'rollback', stack.name, '1');
      expect(stderr).toContain(`the secret ${stack.name}_key that this revision used is gone`);
      expect(await stack.stored()).toEqual({ a: '2', b: '2' });
    },
  );

  scenario('an undo creates again what a script removed', async (stack) => {
    await stack.seed({ old: service('1'), web: service('1') });
    const { Spec } = await stack.inspect('old');
    const script = shell([program('docker'), 'service', 'rm', Spec.Name], stack.command({ web: crashing('2') }));
    await atomic(3, script, '--lock', stack.name);
    expect(await stack.running()).toEqual({ old: ['1'], web: ['1'] });
    expect((await stack.inspect('old')).Spec).toEqual(Spec);
  });

  scenario('a migration that failed fails the deploy, though the script removed it', async (stack) => {
    const [docker, name] = [program('docker'), `${stack.name}_migrate`];
    const migrate = (code: number) => [
      `${docker} service create -d --no-resolve-image --restart-condition none --name ${name} ${IMAGE} sh -c 'exit ${code}'`,
      `until ${docker} service ps ${name} | grep -qE 'Failed|Complete'; do sleep 0.2; done`,
      `${docker} service rm ${name}`,
    ];
    const { stderr } = await atomic(3, shell(...migrate(9), stack.command({ a: idle('1') })), '--lock', stack.name);
    expect(stderr).toContain(`failed before the command removed it: service ${name}`);
    expect(await stack.stored()).toEqual({});
    await atomic(0, shell(...migrate(9), ...migrate(0), stack.command({ a: idle('2') })), '--lock', stack.name);
  });

  scenario('keep the newest, and always the last that was deployed', async (stack) => {
    await atomic(0, stack.command({ a: idle('1') }));
    for (const release of ['2', '3', '4'])
      await atomic(3, stack.command({ a: idle(release) }), '--max-releases', '2', '--verify', 'false');
    expect((await stack.releases()).releases.map(({ revision }) => revision)).toEqual([1, 3, 4]);
    expect(await stack.records()).toHaveLength(3);
  });

  scenario('an unknown name or revision gets the candidates', async (stack) => {
    await atomic(0, stack.command({ a: idle('1') }));
    for (const command of ['releases', 'rollback']) {
      const unknown = await lab.specgate([command, `${stack.name}x`]);
      expect(unknown).toMatchObject({
        code: expect.toBeOneOf([1, 2]),
        stderr: expect.stringContaining(`"${stack.name}"`),
      });
      expect((await lab.specgate([command, stack.name, '9'])).stderr).toMatch(
        /revision 9.*(there are|were deployed:) 1\n/,
      );
    }
  });

  scenario('one that is damaged, foreign or newer is reported and left alone', async (stack) => {
    for (const release of ['1', '2']) await atomic(0, stack.command({ a: idle(release) }));
    let [record] = await stack.records();
    const content = JSON.parse(textOf(record));
    const cases = [
      [Buffer.from('rubbish'), 'is damaged'],
      [gzipSync(JSON.stringify({ ...content, name: 'other' })), 'holds the record of another release'],
      [gzipSync(JSON.stringify({ ...content, format: 2 })), 'takes a newer specgate'],
    ] as const;
    for (const [data, message] of cases) {
      await removeConfig(record);
      await lab.swarm.api.ok('POST', '/configs/create', { ...record.Spec, Data: data.toString('base64') });
      record = (await stack.records()).at(-1);
      expect((await specgate(2, 'rollback', stack.name, '1')).stderr).toContain(message);
    }
    expect(await stack.stored()).toEqual({ a: '2' });
    await atomic(0, stack.command({ a: idle('3') }));
    expect(await stack.records()).toContainEqual(record);
  });

  scenario('the history starts again after the records were swept away', async (stack) => {
    await atomic(0, stack.command({ a: idle('1') }));
    await Promise.all((await stack.records()).map(removeConfig));
    expect((await atomic(0, stack.command({ a: idle('2') }))).stderr).toContain('the history starts again');
  });

  scenario('a write whose record cannot be stored is not sent', async (stack) => {
    await stack.seed({ a: idle('1') });
    const result = await lab.run(['--atomic'], stack.command({ a: idle('2') }), {
      env: { DOCKER_HOST: refusesRecords },
    });
    expect(expectExit(result, 3).stderr).toMatch(/the release cannot be stored: .*no configs/);
    expect(await stack.stored()).toEqual({ a: '1' });
  });
});
