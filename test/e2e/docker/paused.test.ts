// Any update starts a paused rollout again. A client that read the service before it paused has not seen the failure.
import { beforeAll, expect, test } from 'vitest';
import { draft, expectRefusal, expectRescued, label, outcome, readDraft, useSwarm } from '../../lab/docker-writes.ts';
import { edit, heldRollout, rolloutState, serviceSpec, startSwarmkitSidecar, unique } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const REASON = 'its rollout has paused since it was read, and this update would start that rollout again';
const fix = (spec) => (spec.TaskTemplate.ContainerSpec.Command = ['sleep', '1000']);

suite('a rollout that pauses between a read and its write', ['swarm'], () => {
  const lab = useSwarm();
  let grpc;
  beforeAll(async () => {
    grpc = (await startSwarmkitSidecar(`unix://${lab.swarm.controlSocket}`)).control;
  });

  /** A rollout of a command that cannot start, which waits for a node label until pause() is called. */
  async function badRollout() {
    const { id, path } = await heldRollout(lab.swarm, serviceSpec(unique('web'), { replicas: 1 }));
    const gate = unique('gate');
    await edit(lab.direct, path, ({ TaskTemplate }) => {
      TaskTemplate.ContainerSpec.Command = ['no-such-command'];
      TaskTemplate.Placement = { Constraints: [`node.labels.${gate}==open`] };
    });
    await rolloutState(lab.direct, id, 'updating');
    async function pause() {
      await edit(lab.direct, `/nodes/${lab.swarm.nodeId}`, label(gate, 'open'));
      return rolloutState(lab.direct, id, 'paused');
    }
    return { id, path, pause };
  }

  test('is not restarted by a write that leaves the task template alone, and is by the fix', async () => {
    const { id, path, pause } = await badRollout();
    const read = await lab.through.read(path);
    const withDefaults = await lab.through.read(`${path}?insertDefaults=true`);
    const overGrpc = await grpc.get('Service', id);
    const writes = [
      draft(path, read),
      draft(path, withDefaults),
      draft(path, read, (spec) => spec.TaskTemplate.ForceUpdate++),
      // As a stack file gives it, without what the daemon fills in.
      draft(
        path,
        read,
        ({ TaskTemplate }) => delete TaskTemplate.Runtime && delete TaskTemplate.ContainerSpec.Isolation,
      ),
    ];
    const paused = await pause();

    for (const write of writes) {
      expectRefusal(await write.send(lab.direct));
      for (const policy of ['spec', 'merge']) {
        const reply = await write.send(lab.through, '', { 'Specgate-Policy': policy });
        expect(outcome(reply)).toBe('500 conflict');
        expect(reply.json.message).toContain(`update out of sequence (specgate: ${REASON})`);
      }
    }
    expect(await grpc.write('Service', overGrpc, (spec) => (spec.annotations.labels.mine = 'yes'))).toMatchObject({
      details: 'update out of sequence',
      trailers: { 'specgate-outcome': 'conflict', 'specgate-reason': REASON },
    });
    expect(await lab.direct.read(path)).toEqual(paused);
    await lab.sidecar.until('the reason in the log', () =>
      lab.sidecar.logs('write').find(({ reason }) => reason === REASON),
    );

    await expectRescued(lab, draft(path, read, fix).send);
    await rolloutState(lab.direct, id, 'completed');
  });

  test('takes the fix over gRPC too', async () => {
    const { id, pause } = await badRollout();
    const read = await grpc.get('Service', id);
    await pause();
    const reply = await grpc.write('Service', read, (spec) => (spec.task.container.command = ['sleep', '1000']));
    expect(reply).toMatchObject({ code: 0, trailers: { 'specgate-outcome': 'rebased' } });
  });

  test('is rolled back by a client that asks for that', async () => {
    const { path, pause } = await badRollout();
    const write = await readDraft(lab.through, path);
    const { PreviousSpec } = await pause();
    await expectRescued(lab, (to) => write.send(to, '&rollback=previous'));
    expect((await lab.direct.read(path)).Spec).toEqual(PreviousSpec);
  });
});
