// Merging, with what the real CLIs send.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  type Cli,
  createService,
  docker,
  IMAGE,
  startDockerSidecar,
  startSwarm,
  tempDir,
  unique,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { SEEDED } from '../../lab/seeded.ts';
import { held, race } from './race.ts';

const CLIS: Cli[] = ['docker-20', 'docker-29'];
const update = (name, ...flags) => ['service', 'update', '--detach', '--no-resolve-image', ...flags, name];

suite('merging real CLI commands', ['swarm', 'docker-20', 'docker-29'], () => {
  let swarm, sidecar;
  const read = (name) => swarm.api.read(`/services/${name}`);
  beforeAll(async () => {
    swarm = await startSwarm();
    sidecar = await startDockerSidecar(swarm.host, ['--policy', 'merge']);
  });

  const addEight = (name) =>
    Array.from({ length: 8 }, (_, i): [Cli, string[]] => [CLIS[i % 2], update(name, '--env-add', `V${i}=${i}`)]);
  const variables = async (name) => (await read(name)).Spec.TaskTemplate.ContainerSpec.Env.toSorted();
  const EIGHT = Array.from({ length: 8 }, (_, i) => `V${i}=${i}`);

  test('eight CLIs add eight variables from one base: seven fail directly, and none through the sidecar', async () => {
    const atOnce = async (host) => {
      const { ID } = await createService(swarm.api);
      const writes = await Promise.all(addEight(ID).map(([cli, args]) => held(host, cli, args)));
      const outcomes = await Promise.all(writes.map((write) => write()));
      return {
        failures: outcomes.filter(({ code }) => code !== 0).map(({ stderr }) => stderr),
        stored: await variables(ID),
      };
    };
    expect((await atOnce(swarm.host)).failures).toEqual(
      Array(7).fill(expect.stringContaining('update out of sequence')),
    );
    expect(await atOnce(sidecar.host)).toEqual({ failures: [], stored: EIGHT });
  });

  test('eight CLIs that simply run at once all succeed', async () => {
    const { ID } = await createService(swarm.api);
    await Promise.all(addEight(ID).map(([cli, args]) => docker(sidecar.host, cli).must(args)));
    expect(await variables(ID)).toEqual(EIGHT);
  });

  describe.each(CLIS)('with %s', (cli) => {
    test('a scale and a new image both survive, and the user is told what was merged', async () => {
      const { ID } = await createService(swarm.api);
      const [, second] = await race(
        sidecar.host,
        [cli, update(ID, '--image', 'other:2')],
        [cli, ['service', 'scale', '--detach', `${ID}=2`]],
      );
      expect(second.code).toBe(0);
      expect(second.stderr).toContain(
        'specgate: merged this update with a concurrent one, keeping its changes to TaskTemplate.ContainerSpec.Image',
      );
      expect((await read(ID)).Spec).toMatchObject({
        Mode: { Replicated: { Replicas: 2 } },
        TaskTemplate: { ContainerSpec: { Image: 'other:2' } },
      });
      await swarm.api.ok('DELETE', `/services/${ID}`);
    });

    test('two values for one variable are a conflict that names only that variable', async () => {
      const { ID } = await createService(swarm.api);
      const [, second] = await race(
        sidecar.host,
        [cli, update(ID, '--env-add', 'A=1', '--label-add', 'b=1')],
        [cli, update(ID, '--env-add', 'A=2')],
      );
      expect(second.code).toBe(1);
      expect(second.stderr).toContain(
        'update out of sequence (specgate: changed since it was read: TaskTemplate.ContainerSpec.Env.A)',
      );
      expect(await variables(ID)).toEqual(['A=1']);
    });

    test('two label edits of a node both survive', async () => {
      const label = (suffix): [Cli, string[]] => [
        cli,
        ['node', 'update', '--label-add', `${cli}${suffix}=1`, swarm.nodeId],
      ];
      await race(sidecar.host, label('a'), label('b'));
      expect((await swarm.api.read(`/nodes/${swarm.nodeId}`)).Spec.Labels).toMatchObject({
        [`${cli}a`]: '1',
        [`${cli}b`]: '1',
      });
    });

    const stack = async () => {
      const [name, dir] = [unique('stack'), tempDir()];
      const deploy = (release) => {
        const web = {
          image: IMAGE,
          environment: { RELEASE: release, Z: 'z' },
          ports: ['80'],
          volumes: ['b:/b', 'a:/a'],
          deploy: { replicas: 0 },
        };
        const file = join(dir, `${release}.json`);
        writeFileSync(file, JSON.stringify({ version: '3.8', services: { web }, volumes: { a: {}, b: {} } }));
        return ['stack', 'deploy', '--resolve-image', 'never', '-c', file, name];
      };
      await docker(swarm.host, cli).must(deploy('1'));
      return { service: `${name}_web`, deploy };
    };

    test("a stack deploy keeps a cron tool's restart and label", async () => {
      const { service, deploy } = await stack();
      const outcomes = await race(
        sidecar.host,
        [cli, update(service, '--force', '--label-add', 'ran=1')],
        [cli, deploy('2')],
      );
      expect(outcomes.map(({ code }) => code)).toEqual([0, 0]);
      const { Spec, PreviousSpec } = await read(service);
      expect(Spec).toMatchObject({
        Labels: { ran: '1' },
        TaskTemplate: { ForceUpdate: 1, ContainerSpec: { Env: ['RELEASE=2', 'Z=z'] } },
      });
      // The update sorted the mounts, and the file's own order does not come back to restart the tasks again.
      expect(Spec.TaskTemplate.ContainerSpec.Mounts).toEqual(PreviousSpec.TaskTemplate.ContainerSpec.Mounts);
    });

    test('a duplicate stack deploy succeeds and leaves the previous release to roll back to', async () => {
      const { service, deploy } = await stack();
      const outcomes = await race(sidecar.host, [cli, deploy('2')], [cli, deploy('2')]);
      expect(outcomes.map(({ code }) => code)).toEqual([0, 0]);
      const { Spec, PreviousSpec } = await read(service);
      expect([Spec, PreviousSpec].map((spec) => spec.TaskTemplate.ContainerSpec.Env[0])).toEqual([
        'RELEASE=2',
        'RELEASE=1',
      ]);
    });
  });

  // Two commands on one line edit the same thing in different ways. Commands on different lines are disjoint.
  const EDITS = [
    ['--env-add A=2', '--env-rm A'],
    ['--env-add NEW=1', '--env-add NEW=2'],
    ['--label-add a=2', '--label-rm a'],
    ['--container-label-add c=1', '--container-label-add c=2'],
    ['--image other', '--image other:2'],
    ['scale 1', '--replicas 2'],
    ['--mount-add type=tmpfs,dst=/m', '--mount-add type=volume,dst=/m'],
    ['--mount-rm /z'],
    ['--publish-add target=81'],
    ['--constraint-add node.labels.b==1'],
    ['--limit-memory 64M', '--limit-memory 32M'],
    ['--reserve-cpu 0.1', '--reserve-cpu 0.2'],
    ['--update-delay 3s', '--update-delay 4s'],
    ['--restart-delay 3s', '--restart-delay 4s'],
    ['--ulimit-add nofile=5', '--ulimit-add nofile=6'],
    ['--cap-add CHOWN'],
    ['--sysctl-add net.core.somaxconn=5', '--sysctl-add net.core.somaxconn=6'],
    ['--host-add a:127.0.0.2', '--host-add b:127.0.0.3'],
    ['--dns-add 127.0.0.2', '--dns-add 127.0.0.3'],
    ['--user 1', '--user 2'],
    ['--args one', '--args two'],
    ['--force'],
  ].flatMap((line, subject) => line.map((flags) => ({ flags, subject })));
  const command = fc.record({ edit: fc.constantFrom(...EDITS), cli: fc.constantFrom(...CLIS) });
  const pairs = fc.sample(fc.tuple(command, command), { seed: SEEDED.seed, numRuns: Number(process.env.RUNS ?? 30) });

  test.each(pairs.map((pair) => [pair.map(({ edit }) => edit.flags).join('  with  '), pair] as const))(
    '%s',
    async (_name, pair) => {
      const [raced, serial] = [unique('raced'), unique('serial')];
      const spec = {
        Labels: { a: '1', z: '1' },
        TaskTemplate: {
          ContainerSpec: {
            Image: 'absent',
            Env: ['Z=1', 'A=1'],
            Mounts: ['/z', '/y'].map((Target) => ({ Type: 'tmpfs', Target })),
          },
          Placement: { Constraints: ['node.labels.none==1'] },
        },
        Mode: { Replicated: { Replicas: 0 } },
      };
      for (const Name of [raced, serial]) await createService(swarm.api, { ...spec, Name });
      const commands = (name) =>
        pair.map(({ edit: { flags }, cli }): [Cli, string[]] => {
          const words = flags.split(' ');
          return [
            cli,
            words[0] === 'scale' ? ['service', 'scale', '--detach', `${name}=${words[1]}`] : update(name, ...words),
          ];
        });
      const [first, second] = pair.map(({ edit }) => edit);
      const collides = first.subject === second.subject && first !== second;

      const outcomes = await race(sidecar.host, ...commands(raced));
      const said = outcomes.map(({ stderr }) => stderr).join('');
      expect(
        outcomes.map(({ code }) => code),
        said,
      ).toEqual([0, collides ? 1 : 0]);
      // A repeated command is one edit, except for a restart.
      const applied = collides || (first === second && first.flags !== '--force') ? 1 : 2;
      for (const [cli, args] of commands(serial).slice(0, applied)) await docker(sidecar.host, cli).must(args);
      expect(comparable(await read(raced))).toEqual(comparable(await read(serial)));
      for (const name of [raced, serial]) await swarm.api.ok('DELETE', `/services/${name}`);
    },
  );
});

/** Less what the CLI alters in passing, and so differently from run to run: list order and `:latest`. */
function comparable({ Spec }) {
  const unordered = new Set(['Env', 'Mounts', 'Constraints']);
  const text = JSON.stringify({ ...Spec, Name: undefined }, (name, value) =>
    unordered.has(name) ? value.map((item) => JSON.stringify(item)).sort() : value,
  );
  return JSON.parse(text.replaceAll(':latest', ''));
}
