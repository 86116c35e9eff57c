// Every versioned Engine write is guarded, however it is addressed.
import { describe, expect, test } from 'vitest';
import {
  createService,
  docker,
  edit,
  moveNode,
  moveSwarm,
  serviceSpec,
  startTap,
  touch,
  unique,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import {
  CLIS,
  draft,
  expectRescued,
  label,
  NO_FOLLOW,
  newService,
  outcome,
  readDraft,
  useSwarm,
} from '../../lab/docker-writes.ts';

suite('guarded writes', ['swarm', ...CLIS], () => {
  const lab = useSwarm(NO_FOLLOW);

  async function create(kind: string) {
    if (kind === 'nodes') return { id: lab.swarm.nodeId, name: 'manager' };
    const name = unique('thing');
    const { ID } =
      kind === 'services'
        ? await createService(lab.direct, serviceSpec(name))
        : await lab.direct.ok('POST', `/${kind}/create`, { Name: name, Data: btoa('payload') });
    return { id: ID, name };
  }

  describe.each(['services', 'nodes', 'secrets', 'configs'])('to %s', (kind) => {
    test.each(['id', 'name', 'prefix'])('are rebased by %s', async (by) => {
      const { id, name } = await create(kind);
      const path = `/${kind}/${{ id, name, prefix: id.slice(0, 8) }[by]}`;
      const write = await readDraft(lab.through, path, label(unique('mine')));
      await touch(lab.direct, path);
      await expectRescued(lab, write.send);
      expect((await lab.direct.read(path)).Spec).toEqual(write.spec);
    });

    test('are forwarded while their version is current', async () => {
      const path = `/${kind}/${(await create(kind)).id}`;
      const write = await readDraft(lab.through, path, label(unique('mine')));
      expect(outcome(await write.send(lab.through))).toBe('200 forwarded');
    });

    test('are refused after a rival edit', async () => {
      const path = `/${kind}/${(await create(kind)).id}`;
      const write = await readDraft(lab.through, path);
      const rival = await edit(lab.direct, path, label(unique('rival')));
      expect(outcome(await write.send(lab.through))).toBe('500 conflict');
      expect((await lab.direct.read(path)).Spec).toEqual(rival.Spec);
    });
  });

  test.each([
    ['', ''],
    ['', '/v1.24'],
    ['/v1.30', '/v1.30'],
    ['/v1.41', '/v1.41'],
    ['/v1.40', ''],
    ['', '/v1.41'],
  ])('are rebased when read under "%s" and written under "%s"', async (readPrefix, writePrefix) => {
    const path = await newService(lab.direct);
    const write = draft(writePrefix + path, await lab.through.read(readPrefix + path));
    await touch(lab.direct, path);
    await expectRescued(lab, write.send);
  });

  test('are rebased when the name is percent-encoded', async () => {
    const { id, name } = await create('services');
    const write = await readDraft(lab.through, `/services/${name.replace('-', '%2D')}`);
    await touch(lab.direct, `/services/${id}`);
    await expectRescued(lab, write.send);
  });

  test('to a node survive its first task on an overlay network', async () => {
    const write = await readDraft(lab.through, `/nodes/${lab.swarm.nodeId}`, label('zone', 'east'));
    await moveNode(lab.swarm);
    await expectRescued(lab, write.send);
    expect((await lab.direct.read('/nodes/manager')).Spec.Labels.zone).toBe('east');
  });

  test('to the swarm survive a token rotation, and keep the new token', async () => {
    const write = await readDraft(lab.through, '/swarm', (spec) => (spec.Orchestration.TaskHistoryRetentionLimit = 7));
    await moveSwarm(lab.swarm);
    const { JoinTokens } = await lab.direct.read('/swarm');
    await expectRescued(lab, write.send);
    expect(await lab.direct.read('/swarm')).toMatchObject({ Spec: write.spec, JoinTokens });
  });

  test('to the swarm are refused after a rival edit', async () => {
    const write = await readDraft(lab.through, '/swarm');
    await edit(lab.direct, '/swarm', (spec) => (spec.Orchestration.TaskHistoryRetentionLimit = 9));
    const reply = await write.send(lab.through);
    expect(outcome(reply)).toBe('500 conflict');
    expect(reply.json.message).toContain('Orchestration.TaskHistoryRetentionLimit');
  });

  describe.each(CLIS)('by %s', (cli) => {
    test.each([
      ['service update -d --env-add A=1 NAME', '/services/NAME'],
      ['service scale -d NAME=0', '/services/NAME'],
      ['node update --label-add rack=4 manager', '/nodes/manager'],
      ['swarm update --task-history-limit 3', '/swarm'],
    ])('`%s` fails directly when the version moves, and not through the sidecar', async (command, path) => {
      const { name } = await create('services');
      const run = async (host: string) => {
        const tap = await startTap(host, { beforeWrite: () => touch(lab.direct, path.replace('NAME', name)) });
        return docker(tap.host, cli).run(command.replace('NAME', name).split(' '));
      };
      expect(await run(lab.swarm.host)).toMatchObject({ code: 1, stderr: expect.stringContaining('out of sequence') });
      expect(await run(lab.sidecar.host)).toMatchObject({ code: 0, stderr: '' });
    });
  });
});
