// The rules of merging and coalescing on the Engine API, against a real daemon.
import { beforeAll, describe, expect, test } from 'vitest';
import {
  createService,
  edit,
  serviceSpec,
  startCollector,
  startDockerSidecar,
  startSwarm,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { stallable } from './stall.ts';

const MERGE = { 'Specgate-Policy': ' Merge' };
const AUTH = { 'X-Registry-Auth': Buffer.from('{"username":"u","password":"p"}').toString('base64url') };
const outcome = (reply) => [reply.status, reply.headers['specgate-outcome']];

suite('merging on the Engine API', ['swarm'], () => {
  let swarm, sidecar;
  beforeAll(async () => {
    swarm = await startSwarm();
    sidecar = await startDockerSidecar(swarm.host);
  });

  /** A new service, read through `via`. `post` writes an edit of that reading, however stale it is by then. */
  async function service(spec?, via = sidecar) {
    const path = `/services/${(await createService(swarm.api, spec)).ID}`;
    const { Spec, Version } = await via.api.read(path);
    const post = (change, headers: object = MERGE, { prefix = '', query = '' } = {}) => {
      const body = structuredClone(Spec);
      change(body);
      return via.api.post(`${prefix}${path}/update?version=${Version.Index}${query}`, body, headers);
    };
    return { post, rival: (change) => edit(swarm.api, path, change), stored: () => swarm.api.read(path) };
  }
  const label = (name) => (spec) => (spec.Labels[name] = '1');

  test('the policy header turns a conflict into a merge, for that request alone', async () => {
    const { post, rival, stored } = await service();
    await rival(label('theirs'));
    expect(outcome(await post(label('ours'), {}))).toEqual([500, 'conflict']);
    expect(outcome(await post(label('ours')))).toEqual([200, 'merged']);
    expect(outcome(await post(label('later'), {}))).toEqual([500, 'conflict']);
    expect((await stored()).Spec.Labels).toEqual({ theirs: '1', ours: '1' });
  });

  test('an unknown policy is refused, and nothing is written', async () => {
    const { post, stored } = await service();
    const reply = await post(label('ours'), { 'Specgate-Policy': 'marge' });
    expect([reply.status, reply.json.message]).toEqual([400, expect.stringContaining('strict, spec, merge')]);
    expect((await stored()).Spec.Labels).toEqual({});
  });

  test('a burst of identical writes all succeed, and PreviousSpec stays the spec before them', async () => {
    const { post, stored } = await service();
    const replies = await Promise.all(Array.from({ length: 8 }, () => post(label('woken'))));
    expect(replies.map(({ status }) => status)).toEqual(Array(8).fill(200));
    expect((await stored()).PreviousSpec.Labels).toEqual({});
  });

  test('a duplicate that brings credentials is written, since they may be new', async () => {
    const { post, stored } = await service();
    await post(label('a'));
    expect(outcome(await post(label('a'), { ...MERGE, ...AUTH }))).toEqual([200, 'merged']);
    expect((await stored()).PreviousSpec.Labels).toEqual({ a: '1' });
  });

  test('restart requests from one base all count', async () => {
    const { post, stored } = await service();
    await Promise.all([1, 2, 3].map(() => post((spec) => spec.TaskTemplate.ForceUpdate++)));
    await post(label('a'));
    expect((await stored()).Spec.TaskTemplate.ForceUpdate).toBe(3);
  });

  test("an API version that would drop the rival's field is a conflict", async () => {
    const { post, rival, stored } = await service();
    await rival((spec) => (spec.TaskTemplate.ContainerSpec.CapabilityAdd = ['CAP_CHOWN']));
    const old = await post(label('ours'), MERGE, { prefix: '/v1.40' });
    expect(old.json.message).toContain('TaskTemplate.ContainerSpec.CapabilityAdd');
    expect(outcome(await post(label('ours'), MERGE, { prefix: '/v1.41' }))).toEqual([200, 'merged']);
    expect((await stored()).Spec.TaskTemplate.ContainerSpec.CapabilityAdd).toEqual(['CAP_CHOWN']);
  });

  test("credentials are not merged onto the rival's image", async () => {
    const { post, rival } = await service();
    await rival((spec) => (spec.TaskTemplate.ContainerSpec.Image = 'other:2'));
    expect(outcome(await post(label('ours'), { ...MERGE, ...AUTH }))).toEqual([500, 'conflict']);
    expect(outcome(await post(label('ours')))).toEqual([200, 'merged']);
  });

  test('a rollback and a job are never merged', async () => {
    const rolled = await service();
    await rolled.rival(label('theirs'));
    expect(outcome(await rolled.post(() => {}, MERGE, { query: '&rollback=previous' }))).toEqual([500, 'conflict']);
    const job = await service(
      serviceSpec(unique('job'), { Mode: { ReplicatedJob: { TotalCompletions: 0 } }, UpdateConfig: undefined }),
    );
    await job.rival(label('theirs'));
    expect(outcome(await job.post(label('ours')))).toEqual([500, 'conflict']);
  });

  test("the rival's integers past 2^53 and its awkward labels reach the daemon exactly", async () => {
    const { post, stored } = await service();
    const { ID, Spec, Version } = await stored();
    const theirs = JSON.stringify({ ...Spec, Labels: { PROTO: '<é\n"' } })
      .replace('PROTO', '__proto__')
      .replace('"Parallelism":1', '"Parallelism":9007199254740993');
    await swarm.api.ok('POST', `/services/${ID}/update?version=${Version.Index}`, theirs);
    expect(outcome(await post(label('ours')))).toEqual([200, 'merged']);
    const { text, json } = await swarm.api.get(`/services/${ID}`);
    expect(text.split('"PreviousSpec"')[0]).toContain('"Parallelism":9007199254740993');
    expect(Object.entries(json.Spec.Labels)).toEqual([
      ['__proto__', '<é\n"'],
      ['ours', '1'],
    ]);
  });

  test('polling a list that is larger than the ledger does not push out a base', async () => {
    const small = await startDockerSidecar(swarm.host, ['--ledger-size', '1MiB', '--follow', 'off']);
    const { post, rival } = await service(undefined, small);
    const bulky = [];
    for (let i = 0; i < 60; i++)
      bulky.push(await createService(swarm.api, serviceSpec(unique('bulk'), { Labels: { a: 'x'.repeat(30_000) } })));
    await rival(label('theirs'));
    for (let i = 0; i < 5; i++) await small.api.read('/services');
    expect(outcome(await post(label('ours')))).toEqual([200, 'merged']);
    for (const { ID } of bulky) await swarm.api.ok('DELETE', `/services/${ID}`);
  });

  describe('with --coalesce', () => {
    let collector, upstream, coalescing;
    beforeAll(async () => {
      [collector, upstream] = await Promise.all([startCollector(), stallable(swarm.host)]);
      coalescing = await startDockerSidecar(upstream.host, ['--coalesce', '--admin-listen', upstream.admin], {
        env: collector.env,
      });
    });

    /** Queues the writes behind a first one, in order. Gives their replies, and the bodies that the daemon got after it. */
    async function queue(spec, writes: [change: any, headers?: object][]) {
      const { post, stored } = await service(spec, coalescing);
      const replies = await upstream.behind(
        () => post(label('first'), {}),
        writes.map(
          ([change, headers = {}]) =>
            () =>
              post(change, headers),
        ),
      );
      return { replies, sent: upstream.writes.slice(1), stored: await stored() };
    }

    test('queued edits make one write, and each caller has a reply and a span that links to it', async () => {
      const { replies, sent, stored } = await queue(undefined, [[label('a')], [label('b')], [label('c')]]);
      expect(replies.map(outcome)).toEqual(Array(3).fill([200, 'merged']));
      const [warning] = replies[2].json.Warnings;
      expect(warning.match(/Labels\.\w+/g).toSorted()).toEqual(['Labels.a', 'Labels.b', 'Labels.first']);
      expect([sent.length, stored.PreviousSpec.Labels]).toEqual([1, { first: '1' }]);
      expect(Object.keys(stored.Spec.Labels)).toEqual(['a', 'b', 'c', 'first']);

      const merged = () =>
        collector.spans.filter(
          ({ attributes }) =>
            attributes['specgate.object.id'] === stored.ID && attributes['specgate.outcome'] === 'merged',
        );
      await waitFor('three spans', () => merged().length === 3);
      const leaders = merged().filter((span) => collector.children(span).some(({ name }) => name.startsWith('POST')));
      const shared = merged().flatMap(({ links }) =>
        links.filter(({ attributes }) => attributes['specgate.link'] === 'shared-write'),
      );
      expect(shared.map(({ spanId }) => spanId)).toEqual([leaders[0].spanId, leaders[0].spanId]);
      expect([leaders.length, new Set(merged().map(({ traceId }) => traceId)).size]).toEqual([1, 3]);
    });

    test('an invalid edit fails alone', async () => {
      const { replies, stored } = await queue(undefined, [
        [label('a')],
        [(spec) => (spec.TaskTemplate.ContainerSpec.Image = '')],
        [label('c')],
      ]);
      expect(replies.map(({ status }) => status)).toEqual([200, 400, 200]);
      expect(Object.keys(stored.Spec.Labels)).toEqual(['a', 'c', 'first']);
    });

    test('an edit that collides with another in the queue is refused alone', async () => {
      const { replies, stored } = await queue(undefined, [
        [label('a')],
        [label('b')],
        [(spec) => (spec.Labels.a = '2')],
        [label('c')],
      ]);
      expect(replies.map(({ status }) => status)).toEqual([200, 200, 500, 200]);
      expect(stored.Spec.Labels).toEqual({ first: '1', a: '1', b: '1', c: '1' });
    });

    test('edits with different credentials do not share a write', async () => {
      const { sent } = await queue(undefined, [[label('a')], [label('b'), AUTH]]);
      expect(sent.map(({ Labels }) => Object.keys(Labels).length)).toEqual([2, 3]);
    });

    test('a service that rolls back by itself is left out', async () => {
      const spec = serviceSpec(unique('web'), { UpdateConfig: { FailureAction: 'rollback' } });
      const { sent } = await queue(spec, [[label('a')], [label('b')]]);
      expect(sent.map(({ Labels }) => Object.keys(Labels).length)).toEqual([2, 3]);
    });
  });
});
