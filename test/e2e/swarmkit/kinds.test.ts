// Each kind that this daemon has, against its real control.sock.
import { beforeAll, describe, expect, test } from 'vitest';
import {
  type Control,
  type ControlKind,
  control,
  controlServiceSpec,
  heldRollout,
  moveSwarm,
  type Swarm,
  type SwarmkitSidecar,
  startSwarm,
  startSwarmkitSidecar,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const EIGHT = Object.fromEntries('abcdefgh'.split('').map((name) => [name, `value of ${name}`]));
const STALE = 'update out of sequence';

suite('the SwarmKit front', ['swarm'], () => {
  let swarm: Swarm;
  let direct: Control;
  let sidecar: SwarmkitSidecar;
  let through: Control;

  beforeAll(async () => {
    swarm = await startSwarm();
    direct = control(`unix://${swarm.controlSocket}`);
    sidecar = await startSwarmkitSidecar(direct.url, ['--follow', 'off']);
    through = sidecar.control;
  });

  const withData = async (kind: string, via = direct) =>
    (await via.ok(`Create${kind}`, { spec: { annotations: { name: unique('data') }, data: Buffer.from('payload') } }))
      .object;
  const create: Partial<Record<ControlKind, () => Promise<{ id: string }>>> = {
    Service: () => direct.createService(),
    Node: async () => ({ id: swarm.nodeId }),
    Cluster: async () => (await direct.ok('ListClusters')).objects[0],
    Secret: () => withData('Secret'),
    Config: () => withData('Config'),
    async Resource() {
      const kind = unique('kind');
      await direct.ok('CreateExtension', { annotations: { name: kind } });
      const payload = { type_url: 'example', value: Buffer.from('payload') };
      return (await direct.ok('CreateResource', { annotations: { name: unique('thing') }, kind, payload })).object;
    },
  };

  describe.each(Object.keys(create) as ControlKind[])('a %s', (kind) => {
    const code = kind === 'Resource' ? 3 : 2;
    const labels = (object) => (object.spec ?? object).annotations.labels;
    let id: string;
    beforeAll(async () => {
      ({ id } = await create[kind]());
      await direct.edit(kind, id, (spec) => Object.assign(spec.annotations.labels, EIGHT));
    });

    test('whose version moved fails directly and is rebased through the sidecar, 20 times of 20', async () => {
      for (let round = 0; round < 20; round++) {
        const read = await through.get(kind, id);
        await (kind === 'Cluster' ? moveSwarm(swarm) : direct.edit(kind, id));
        const change = (spec) => (spec.annotations.labels.round = `${round}`);
        expect(await direct.write(kind, read, change)).toMatchObject({ code, details: STALE });
        const written = await through.write(kind, read, change);
        expect(written).toMatchObject({ code: 0, trailers: { 'specgate-outcome': 'rebased' } });
        expect(labels(written.message.object)).toEqual({ ...EIGHT, round: `${round}` });
        expect(labels(await direct.get(kind, id))).toEqual({ ...EIGHT, round: `${round}` });
      }
    });

    test("that a rival edited is refused in the upstream's words, and merged on request", async () => {
      const read = await through.get(kind, id);
      await direct.edit(kind, id, (spec) => (spec.annotations.labels.rival = 'theirs'));
      const change = (spec) => (spec.annotations.labels.mine = 'ours');
      const trailers = { 'specgate-outcome': 'conflict', 'specgate-paths': 'annotations.labels.rival' };
      expect(await through.write(kind, read, change)).toMatchObject({ code, details: STALE, trailers });
      expect(labels(await direct.get(kind, id))).not.toHaveProperty('mine');

      const merged = await through.write(kind, read, change, { 'Specgate-Policy': 'Merge' });
      expect(merged).toMatchObject({ code: 0, trailers: { ...trailers, 'specgate-outcome': 'merged' } });
      expect(labels(await direct.get(kind, id))).toMatchObject({ ...EIGHT, rival: 'theirs', mine: 'ours' });
    });

    test('is learned from a list', async () => {
      await direct.edit(kind, id);
      const read = (await through.ok(`List${kind}s`)).objects.find((object) => object.id === id);
      await direct.edit(kind, id);
      expect((await through.write(kind, read)).trailers['specgate-outcome']).toBe('rebased');
    });

    test('is learned from a watch that passes through', async () => {
      const name = kind.toLowerCase();
      // A resource is watched by the kind that its extension declares.
      const watched = (await direct.get(kind, id)).kind ?? name;
      const watch = through.stream('Watch', { entries: [{ kind: watched, action: 2 }] });
      await waitFor('the watch to start', () => watch.messages.length);
      const read = await direct.edit(kind, id);
      const events = () => watch.messages.flatMap(({ events = [] }) => events);
      await waitFor('the event', () =>
        events().some(({ object }) => object[name].meta.version.index === read.meta.version.index),
      );
      watch.cancel();
      await direct.edit(kind, id);
      expect((await through.write(kind, read)).trailers['specgate-outcome']).toBe('rebased');
    });
  });

  test('a write that straddles the end of a rollout is rebased', async () => {
    const rollout = await heldRollout(swarm);
    const read = await through.get('Service', rollout.id);
    await rollout.finish();
    expect((await direct.write('Service', read)).details).toBe(STALE);
    expect((await through.write('Service', read)).code).toBe(0);
  });

  test('the replies to a create and to an update give a base', async () => {
    let read = await through.createService();
    for (const _source of ['create', 'update']) {
      await direct.edit('Service', read.id);
      const { message, trailers } = await through.write('Service', read);
      expect(trailers['specgate-outcome']).toBe('rebased');
      read = message.object;
    }
  });

  test('a read with defaults is compared in its own view', async () => {
    const { id } = await direct.createService();
    const read = await through.get('Service', id, { insert_defaults: true });
    expect(read.spec).not.toEqual((await direct.get('Service', id)).spec);
    await direct.edit('Service', id);
    expect((await through.write('Service', read)).trailers['specgate-outcome']).toBe('rebased');
  });

  test('a current version is forwarded, an unseen one is not guessed at, and strict is strict', async () => {
    const unseen = await direct.createService();
    const current = await direct.edit('Service', unseen.id);
    expect(await through.write('Service', unseen)).toMatchObject({
      code: 2,
      trailers: { 'specgate-outcome': 'unknown-base' },
    });
    const { message, trailers } = await through.write('Service', current);
    expect(trailers['specgate-outcome']).toBe('forwarded');
    await direct.edit('Service', unseen.id);
    const strict = await through.write('Service', message.object, undefined, { 'specgate-policy': 'strict' });
    expect(strict).toMatchObject({ code: 2, details: STALE, trailers: { 'specgate-outcome': 'conflict' } });
  });

  test("errors other than a conflict are the upstream's", async () => {
    const read = await through.createService();
    await direct.edit('Service', read.id);
    const requests = [
      { id: read.id, version: read.meta.version, spec: controlServiceSpec() },
      { id: 'nothing', version: read.meta.version, spec: read.spec },
      { id: read.id, spec: read.spec },
      {},
    ];
    for (const request of requests) {
      const { code, details } = await direct.call('UpdateService', request);
      expect(code).toBeGreaterThan(2);
      expect(await through.call('UpdateService', request)).toMatchObject({ code, details });
    }
  });

  test('a rollback needs an unchanged previous spec', async () => {
    const { id } = await direct.createService();
    await direct.edit('Service', id, (spec) => (spec.annotations.labels.a = '1'));
    const read = await through.get('Service', id);
    await direct.edit('Service', id);
    const rollBack = (object) => through.write('Service', object, undefined, {}, { rollback: 'PREVIOUS' });
    expect((await rollBack(read)).trailers['specgate-paths']).toBe('previous_spec');

    const again = await through.get('Service', id);
    await direct.edit('Service', id);
    expect((await rollBack(again)).trailers['specgate-outcome']).toBe('rebased');
  });

  test('a job that has run again since is a conflict', async () => {
    const task = { container: { image: 'none' }, placement: { constraints: ['node.labels.never==true'] } };
    const read = await through.createService(controlServiceSpec({ task, replicated: undefined, global_job: {} }));
    await direct.edit('Service', read.id);
    expect((await through.write('Service', read)).trailers['specgate-paths']).toBe('job_iteration');
  });

  test('a token rotation needs an unchanged version', async () => {
    const [read] = (await through.ok('ListClusters')).objects;
    await moveSwarm(swarm);
    const rotate = (rotation) => through.write('Cluster', read, undefined, {}, { rotation });
    expect((await rotate({ worker_join_token: true })).details).toBe(STALE);
    expect((await rotate({ worker_join_token: false })).code).toBe(0);
  });
});
