// Writers that share a service: merged, coalesced, and across both Swarm fronts.
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  api,
  type Control,
  control,
  controlServiceSpec,
  type Swarm,
  type SwarmkitSidecar,
  startSwarm,
  startSwarmkitSidecar,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const MERGE = { 'specgate-policy': 'merge' };
const range = (length: number) => Array.from({ length }, (_, i) => i);

suite('writers on one service', ['swarm'], () => {
  let swarm: Swarm;
  let direct: Control;
  let sidecar: SwarmkitSidecar;
  let engine: ReturnType<typeof api>;

  beforeAll(async () => {
    swarm = await startSwarm();
    direct = control(`unix://${swarm.controlSocket}`);
    engine = api(`unix://${join(tempDir(), 'docker.sock')}`);
    sidecar = await startSwarmkitSidecar(direct.url, ['--docker-listen', engine.url, '--docker-upstream', swarm.host]);
  });

  test('over gRPC and HTTP lose no increment, and never meet in the upstream', async () => {
    const { id } = await direct.createService();
    const raise = (labels) => (labels.count = String(Number(labels.count ?? 0) + 1));
    const overGrpc = () => sidecar.control.edit('Service', id, (spec) => raise(spec.annotations.labels));
    const overHttp = async () => {
      const { Spec, Version } = await engine.read(`/services/${id}`);
      raise(Spec.Labels);
      const reply = await engine.post(`/services/${id}/update?version=${Version.Index}`, Spec);
      if (reply.text.includes('out of sequence')) await overHttp();
    };
    const writer = async (increment) => {
      for (const _ of range(10)) await increment();
    };
    await Promise.all([overGrpc, overHttp, overGrpc, overHttp].map(writer));
    expect((await direct.get('Service', id)).spec.annotations.labels.count).toBe('40');

    // With one queue, a merge that waited reads once and sends once. A write from another queue would spoil that.
    const [read, inspected] = [await sidecar.control.get('Service', id), await engine.read(`/services/${id}`)];
    const merges = range(16).map((i) => {
      if (i % 2) return sidecar.control.write('Service', read, (spec) => (spec.annotations.labels[i] = 'x'), MERGE);
      const spec = { ...inspected.Spec, Labels: { ...inspected.Spec.Labels, [i]: 'x' } };
      return engine.ok('POST', `/services/${id}/update?version=${inspected.Version.Index}`, spec, MERGE);
    });
    await Promise.all(merges);
    expect(Object.keys((await direct.get('Service', id)).spec.annotations.labels)).toHaveLength(17);
    const logged = () => sidecar.logs('write').filter((line) => line.id === id && line.policy === 'merge');
    await sidecar.until('the log', () => logged().length === 16);
    expect(Math.max(...logged().map(({ attempts }) => attempts))).toBeLessThanOrEqual(2);
  });

  describe('under merge', () => {
    type Change = (container: any, spec: any) => unknown;
    async function race(theirs: Change, mine: Change) {
      const container = { image: 'registry/app:1', env: ['A=1'], read_only: true, stop_grace_period: { seconds: 1 } };
      const placement = { constraints: ['node.labels.never==true'] };
      const read = await sidecar.control.createService(
        controlServiceSpec({ task: { container, placement }, replicated: { replicas: 1 } }),
      );
      const rival = await direct.edit('Service', read.id, (spec) => theirs(spec.task.container, spec));
      const reply = await sidecar.control.write('Service', read, (spec) => mine(spec.task.container, spec), MERGE);
      return { ...reply, read, rival, stored: await direct.get('Service', read.id) };
    }
    const login = (registry_auth: string) => (container) => (container.pull_options = { registry_auth });
    const deploy = (container) => (container.image = 'elsewhere/app:2');

    test.each<[string, Change, Change]>([
      ['a scale to zero and a new image', (_, spec) => (spec.replicated.replicas = 0), deploy],
      ['a new image and a scale to zero', deploy, (_, spec) => (spec.replicated.replicas = 0)],
      ['a flag turned off and a variable', (c) => (c.read_only = false), (c) => c.env.push('B=2')],
      ['a new variable and the removal of the last one', (c) => c.env.push('B=2'), (c) => c.env.shift()],
      ['labels that differ in case', (c) => (c.labels = { a: '' }), (c) => (c.labels = { ...c.labels, A: '' })],
      [
        'a new image with its credentials and a variable',
        (c) => [deploy(c), login('theirs')(c)],
        (c) => c.env.push('B=2'),
      ],
    ])('%s give what one after the other would', async (_what, theirs, mine) => {
      const { code, message, rival, stored } = await race(theirs, mine);
      expect([code, message.object.spec]).toEqual([0, stored.spec]);
      const inTurn = structuredClone(rival.spec);
      mine(inTurn.task.container, inTurn);
      inTurn.annotations.name += '-twin';
      const twin = await direct.createService(inTurn);
      expect({ ...stored.spec, annotations: null }).toEqual({ ...twin.spec, annotations: null });
    });

    test.each<[string, Change, Change, string]>([
      [
        'a scale to zero and another scale',
        (_, s) => (s.replicated.replicas = 0),
        (_, s) => (s.replicated.replicas = 5),
        'mode.replicated.replicas',
      ],
      [
        'two parts of one duration',
        (c) => (c.stop_grace_period.seconds = 2),
        (c) => (c.stop_grace_period.nanos = 5),
        'stop_grace_period',
      ],
      ['one variable', (c) => (c.env = ['A=2']), (c) => (c.env = ['A=3']), 'task.runtime.container.env.A'],
      ['a new image and credentials for the old one', deploy, login('mine'), 'container.image'],
      ['credentials for the old image and a new one', login('theirs'), deploy, 'container.pull_options'],
    ])('%s conflict', async (_what, theirs, mine, path) => {
      const { code, trailers, rival, stored } = await race(theirs, mine);
      expect([code, trailers['specgate-paths'], stored.spec]).toEqual([2, expect.stringContaining(path), rival.spec]);
    });

    test('two restarts both count', async () => {
      const restart: Change = (_, spec) => (spec.task.force_update = 1);
      expect((await race(restart, restart)).stored.spec.task.force_update).toBe('2');
    });

    test('a duplicate is answered with the stored service, and leaves its previous spec alone', async () => {
      const { code, message, read, stored } = await race(deploy, deploy);
      expect([code, message.object.spec, stored.previous_spec]).toEqual([0, stored.spec, read.spec]);
    });
  });

  describe('with --coalesce', () => {
    let batching: SwarmkitSidecar;
    beforeAll(async () => {
      batching = await startSwarmkitSidecar(direct.url, ['--coalesce']);
    });

    async function sixteen(
      extra = {},
      more = (_i: number, _spec: any): unknown => undefined,
      metadata = (_i: number) => ({}),
    ) {
      const read = await batching.control.createService(controlServiceSpec(extra));
      const change = (i: number) => (spec) => [(spec.annotations.labels[i] = 'x'), more(i, spec)];
      const replies = await Promise.all(
        range(16).map((i) => batching.control.write('Service', read, change(i), metadata(i))),
      );
      const versions = new Set(replies.map(({ message }) => message?.object.meta.version.index));
      return { replies, writes: versions.size, labels: (await direct.get('Service', read.id)).spec.annotations.labels };
    }

    test('share writes, and each gets a service that holds its edit', async () => {
      const { replies, writes, labels } = await sixteen();
      for (const [i, { message }] of replies.entries()) expect(message.object.spec.annotations.labels[i]).toBe('x');
      expect(Object.keys(labels)).toHaveLength(16);
      expect(writes).toBeLessThan(16);
    });

    test('an invalid edit fails alone', async () => {
      const { replies, labels } = await sixteen(
        {},
        (i, spec) => i === 7 && (spec.task.container.image = 'NOT AN IMAGE'),
      );
      expect(replies.map(({ code }) => code)).toEqual(range(16).map((i) => (i === 7 ? 3 : 0)));
      expect(Object.keys(labels)).toHaveLength(15);
    });

    test('go singly with different credentials, and on a service that rolls back by itself', async () => {
      expect((await sixteen({}, undefined, (i) => ({ authorization: `user ${i}` }))).writes).toBe(16);
      expect((await sixteen({ update: { failure_action: 'ROLLBACK' } })).writes).toBe(16);
    });
  });
});
