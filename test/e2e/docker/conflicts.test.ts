// Real conflicts, and writes that depend on more than the spec.
import { describe, expect, test } from 'vitest';
import { docker, edit, moveSwarm, rolloutState, startDockerSidecar, startTap, touch } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import {
  CLIS,
  expectRefusal,
  expectRescued,
  label,
  NO_FOLLOW,
  newService,
  outcome,
  REFUSAL,
  readDraft,
  useSwarm,
} from '../../lab/docker-writes.ts';

const env =
  (...Env: string[]) =>
  (spec) =>
    (spec.TaskTemplate.ContainerSpec.Env = Env);

suite('conflicts', ['swarm', ...CLIS], () => {
  const lab = useSwarm(NO_FOLLOW);

  test("keep the upstream's status and words, and add paths but no values", async () => {
    const path = await newService(lab.direct, { Labels: { team: 'old-value' } });
    await edit(lab.direct, path, env('FOO=old-value', 'SAME=1'));
    const write = await readDraft(lab.through, path, label('mine', 'my-value'));
    await edit(lab.direct, path, env('FOO=rival-value', 'SAME=1'));
    const rival = await edit(lab.direct, path, label('team', 'rival-value'));

    const reply = await write.send(lab.through);
    expect(outcome(reply)).toBe('500 conflict');
    expect(reply.headers['content-type']).toBe('application/json');
    expect(reply.json).toEqual({
      message: `${REFUSAL} (specgate: changed since it was read: Labels.team, TaskTemplate.ContainerSpec.Env.FOO)`,
    });
    expect(await lab.direct.read(path)).toEqual(rival);
    await lab.sidecar.until('the log line', () => lab.sidecar.stderr.includes('Env.FOO'));
    expect(lab.sidecar.stderr).not.toMatch(/(old|my|rival)-value/);
  });

  test('stay one line of valid JSON whatever a key holds', async () => {
    const path = await newService(lab.direct);
    const write = await readDraft(lab.through, path);
    const key = 'größe "☃"\r\nX: $&';
    await edit(lab.direct, path, label(key));
    const { json } = await write.send(lab.through);
    expect(JSON.parse(/Labels\.(".*")\)$/.exec(json.message)[1])).toBe(key);
    expect(json.message).not.toMatch(/[\r\n]/);
  });

  test.each(CLIS)('show the user of %s what collided', async (cli) => {
    const path = await newService(lab.direct);
    const tap = await startTap(lab.sidecar.host, { beforeWrite: () => edit(lab.direct, path, label('team')) });
    const result = await docker(tap.host, cli).run(['service', 'update', '-d', '--force', path.split('/')[2]]);
    expect(result.code).toBe(1);
    expect(result.stderr).toContain(`${REFUSAL} (specgate: changed since it was read: Labels.team)`);
  });

  test('let one of two different commands win', async () => {
    const path = await newService(lab.direct);
    const command = (word: string) => (spec) => (spec.TaskTemplate.ContainerSpec.Command = [word]);
    const writes = [
      await readDraft(lab.through, path, command('true')),
      await readDraft(lab.through, path, command('false')),
    ];
    const outcomes = (await Promise.all(writes.map((write) => write.send(lab.through)))).map(outcome);
    expect(outcomes.toSorted()).toEqual(['200 forwarded', '500 conflict']);
    expect((await lab.direct.read(path)).Spec).toEqual(writes[outcomes.indexOf('200 forwarded')].spec);
  });

  test("include a rival's change of a node's availability", async () => {
    const write = await readDraft(lab.through, '/nodes/manager');
    await edit(lab.direct, '/nodes/manager', (spec) => (spec.Availability = 'pause'));
    expect((await write.send(lab.through)).json.message).toMatch(/read: Availability\)$/);
  });

  test('do not include an edit that was undone', async () => {
    const path = await newService(lab.direct);
    const write = await readDraft(lab.through, path);
    await edit(lab.direct, path, label('brief'));
    await edit(lab.direct, path, (spec) => delete spec.Labels.brief);
    await expectRescued(lab, write.send);
  });

  describe('a rollback', () => {
    test('is rebased while the previous spec stands', async () => {
      const path = await newService(lab.direct, { Labels: { release: '1' } });
      await edit(lab.direct, path, label('release', '2'));
      const write = await readDraft(lab.through, path, () => {});
      // Two rollbacks restore both specs.
      for (let round = 0; round < 2; round++) {
        await lab.direct.ok('POST', `${(await readDraft(lab.direct, path)).url}&rollback=previous`, write.spec);
        await rolloutState(lab.direct, path.split('/')[2], 'rollback_completed');
      }
      await expectRescued(lab, (api) => write.send(api, '&rollback=previous'));
      expect((await lab.direct.read(path)).Spec.Labels).toEqual({ release: '1' });
    });

    test.each(['&rollback=previous', '&registryAuthFrom=previous-spec'])(
      '%s is refused once it does not',
      async (query) => {
        const path = await newService(lab.direct);
        await edit(lab.direct, path, label('release', '2'));
        const write = await readDraft(lab.through, path);
        await touch(lab.direct, path);
        const reply = await write.send(lab.through, query);
        expect(outcome(reply)).toBe('500 conflict');
        expect(reply.json.message).toContain('PreviousSpec');
        expect(outcome(await write.send(lab.through, '&rollback=none'))).toBe('200 rebased');
      },
    );
  });

  test('a job is not run again by a write that has not seen its last run', async () => {
    const path = await newService(lab.direct, { Mode: { ReplicatedJob: {} }, UpdateConfig: undefined });
    const write = await readDraft(lab.through, path);
    const { JobStatus } = await touch(lab.direct, path);
    const reply = await write.send(lab.through);
    expect(outcome(reply)).toBe('500 conflict');
    expect(reply.json.message).toContain('JobIteration');
    expect((await lab.direct.read(path)).JobStatus).toEqual(JobStatus);
  });

  test.each(['rotateWorkerToken=true', 'rotateManagerToken=1', 'rotateManagerUnlockKey=true'])(
    '%s needs the very version that was read',
    async (flag) => {
      const write = await readDraft(lab.through, '/swarm', () => {});
      await moveSwarm(lab.swarm);
      const before = await lab.direct.read('/swarm');
      expect(outcome(await write.send(lab.through, `&${flag}`))).toBe('500 conflict');
      expect(await lab.direct.read('/swarm')).toEqual(before);
      expect(outcome(await write.send(lab.through, `&${flag.split('=')[0]}=false`))).toBe('200 rebased');
    },
  );

  describe('the strict policy refuses any moved version', () => {
    test('as a flag', async () => {
      const { api } = await startDockerSidecar(lab.swarm.host, ['--policy', 'strict']);
      const path = await newService(lab.direct);
      const write = await readDraft(api, path);
      await touch(lab.direct, path);
      expectRefusal(await write.send(api));
      expect(outcome(await (await readDraft(api, path)).send(api))).toBe('200 forwarded');
    });

    test('as a header', async () => {
      const path = await newService(lab.direct);
      const write = await readDraft(lab.through, path);
      await touch(lab.direct, path);
      expectRefusal(await write.send(lab.through, '', { 'Specgate-Policy': 'Strict' }));
      await expectRescued(lab, write.send);
    });
  });
});
