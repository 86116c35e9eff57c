// Busy writers, as users report them.
import { expect, test } from 'vitest';
import { type Api, createService, docker, serviceSpec, touch, unique } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { label, newService, outcome, REFUSAL, readDraft, useSwarm } from '../../lab/docker-writes.ts';

suite('busy writers', ['swarm', 'docker'], () => {
  const lab = useSwarm();

  test('16 that increment one label with retry, half of them bypassing the sidecar, lose nothing', async () => {
    const path = await newService(lab.direct, { Labels: { count: '0' } });
    const outcomes = new Set<string>();
    async function increment(api: Api, disturb: boolean) {
      for (;;) {
        const write = await readDraft(api, path, (spec) => (spec.Labels.count = String(Number(spec.Labels.count) + 1)));
        // Moves the version alone, so that rebased writes take part in the race.
        if (disturb) await (await readDraft(lab.direct, path, () => {})).send(lab.direct);
        const reply = await write.send(api);
        outcomes.add(outcome(reply));
        if (reply.status === 200) return;
        expect(reply.json.message).toContain(REFUSAL);
      }
    }
    await Promise.all(
      Array.from({ length: 16 }, async (_, writer) => {
        for (let round = 0; round < 10; round++)
          await increment(writer % 2 ? lab.through : lab.direct, writer % 4 === 1);
      }),
    );
    expect((await lab.direct.read(path)).Spec.Labels.count).toBe('160');
    expect([...outcomes]).toEqual(expect.arrayContaining(['200 rebased', '500 conflict', '500 undefined']));
  });

  /** Repeats a step until it is refused, and returns the round in which it was, if any. */
  async function firstRefusal(rounds: number, step: (round: number) => Promise<{ status: number; text: string }>) {
    for (let round = 1; round <= rounds; round++) {
      const { status, text } = await step(round);
      if (status === 200) continue;
      expect(text).toContain(REFUSAL);
      return round;
    }
    return undefined;
  }

  test('one that publishes port after port races the allocator directly, and never through the sidecar', async () => {
    const publish = async (api: Api, rounds: number) => {
      const path = await newService(lab.direct);
      const refused = await firstRefusal(rounds, async (round) => {
        const ports = (spec) => (spec.EndpointSpec = { Ports: [{ TargetPort: round }] });
        return (await readDraft(api, path, ports)).send(api);
      });
      await lab.direct.ok('DELETE', path);
      return refused;
    };
    expect(await publish(lab.direct, 5000)).toBeDefined();
    expect(await publish(lab.through, 150)).toBeUndefined();
  });

  test('one that creates, inspects and updates at once is refused directly, and never through the sidecar', async () => {
    const { Id } = await lab.direct.ok('POST', '/networks/create', { Name: unique('net'), Driver: 'overlay' });
    const cycle = (api: Api) => async () => {
      const spec = serviceSpec(unique('fresh'), { EndpointSpec: { Ports: [{ TargetPort: 80 }] } });
      spec.TaskTemplate.Networks = [{ Target: Id }];
      const path = `/services/${(await api.ok('POST', '/services/create', spec)).ID}`;
      const reply = await (await readDraft(api, path)).send(api);
      await api.ok('DELETE', path);
      return reply;
    };
    expect(await firstRefusal(2000, cycle(lab.direct))).toBeDefined();
    expect(await firstRefusal(60, cycle(lab.through))).toBeUndefined();
  });

  test('one that edits constraints and DNS options of a running service back to back needs no retry', async () => {
    const { ID } = await createService(lab.direct, serviceSpec(unique('busy'), { replicas: 1 }));
    const change = (round: number) => (spec) => {
      spec.TaskTemplate.Placement = { Constraints: [`node.labels.zone!=z${round}`] };
      spec.TaskTemplate.ContainerSpec.DNSConfig = { Options: [`ndots:${round}`] };
    };
    const update = async (round: number) =>
      (await readDraft(lab.through, `/services/${ID}`, change(round))).send(lab.through);
    expect(await firstRefusal(100, update)).toBeUndefined();
    await docker(lab.sidecar.host).must(['service', 'rm', ID]);
  });

  test('a deploy does not undo a cron job that scaled and restarted the service meanwhile', async () => {
    const path = await newService(lab.direct);
    const deploy = await readDraft(lab.through, path, label('release', '2'));
    const cron = await readDraft(lab.through, path, (spec) => {
      spec.Mode.Replicated.Replicas = 1;
      spec.TaskTemplate.ForceUpdate++;
    });
    expect((await cron.send(lab.through)).status).toBe(200);
    expect((await deploy.send(lab.through)).json.message).toMatch(
      /TaskTemplate\.ForceUpdate, Mode\.Replicated\.Replicas\)$/,
    );
    expect((await touch(lab.direct, path)).Spec).toEqual(cron.spec);
  });
});
