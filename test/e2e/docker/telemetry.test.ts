// What a guarded write leaves behind: one span tree and one log line.
import { expect, test } from 'vitest';
import { edit, startCollector, startDockerSidecar, touch, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { expectRescued, label, NO_FOLLOW, newService, readDraft, useSwarm } from '../../lab/docker-writes.ts';

suite('a guarded write', ['swarm'], () => {
  const lab = useSwarm(NO_FOLLOW);

  test("is one span tree under the caller's span: the wait, each upstream call and the outcome", async () => {
    const collector = await startCollector();
    const { api } = await startDockerSidecar(lab.swarm.host, NO_FOLLOW, { env: collector.env });
    const path = await newService(lab.direct);
    const write = await readDraft(api, path, label('key', 'private-value'));
    await touch(lab.direct, path);
    const [traceId, parentSpanId] = ['1f'.repeat(16), '2e'.repeat(8)];
    const headers = { traceparent: `00-${traceId}-${parentSpanId}-01`, 'X-Registry-Auth': 'private-auth' };
    await expectRescued({ direct: lab.direct, through: api }, (to) => write.send(to, '', headers));

    const server = await waitFor('the server span', () =>
      collector.spans.find((span) => span.parentSpanId === parentSpanId),
    );
    expect(server).toMatchObject({ traceId, name: 'POST /services/{id}/update', kind: 'server' });
    expect(server.resource['service.name']).toBe('specgate');
    expect(collector.children(server)).toMatchObject([
      { name: 'specgate.write', attributes: { 'specgate.outcome': 'rebased' } },
    ]);
    const steps = collector.children(collector.children(server)[0]);
    expect(steps.map((span) => [span.name, span.kind, span.attributes['http.response.status_code']])).toEqual([
      ['specgate.wait', 'internal', undefined],
      ['POST /services/{id}/update', 'client', 500],
      ['GET /services/{id}', 'client', 200],
      ['POST /services/{id}/update', 'client', 200],
    ]);
    expect(collector.requests.map(({ body }) => body.toString('latin1')).join()).not.toContain('private-');
  });

  test('is one JSON log line, and a read is none', async () => {
    const sidecar = await startDockerSidecar(lab.swarm.host, NO_FOLLOW);
    const path = await newService(lab.direct);
    await (await readDraft(sidecar.api, path, label('a'))).send(sidecar.api);
    for (const move of [() => touch(lab.direct, path), () => edit(lab.direct, path, label('team'))]) {
      const write = await readDraft(sidecar.api, path, label('b'));
      await move();
      await write.send(sidecar.api);
    }
    expect(await sidecar.stop()).toBe(0);

    const common = {
      front: 'docker',
      kind: 'service',
      id: path.split('/')[2],
      policy: 'spec',
      waitMs: expect.any(Number),
    };
    expect(sidecar.logs('write')).toMatchObject([
      { ...common, outcome: 'forwarded', attempts: 1 },
      { ...common, outcome: 'rebased', attempts: 2 },
      { ...common, outcome: 'conflict', attempts: 1, paths: ['Labels.team'] },
    ]);
    expect(sidecar.logs().map(({ msg }) => msg)).toEqual(['ready', 'write', 'write', 'write', 'stopping', 'stopped']);
    expect(sidecar.logs()).toHaveLength(sidecar.stderr.trimEnd().split('\n').length);
    expect(sidecar.stdout).toBe('');
  });
});
