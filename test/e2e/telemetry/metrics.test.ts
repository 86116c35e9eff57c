// /metrics on the admin listener, and the wait for a turn as metrics and spans show it.
import { expect, test } from 'vitest';
import { edit, program, run, startCollector, startDockerSidecar, startTap, touch, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { label, NO_FOLLOW, newService, readDraft, useSwarm } from '../../lab/docker-writes.ts';
import { adminListener, newTrace, spanOf } from '../../lab/telemetry.ts';

suite('/metrics', ['swarm', 'promtool'], () => {
  const lab = useSwarm(NO_FOLLOW);

  test('counts writes by outcome, shows the ledger, and passes promtool', async () => {
    const admin = await adminListener();
    const { api } = await startDockerSidecar(lab.swarm.host, [...NO_FOLLOW, ...admin.args]);
    const path = await newService(lab.direct);
    await (await readDraft(api, path, label('a'))).send(api);
    for (const [reader, move] of [
      [api, () => touch(lab.direct, path)],
      [api, () => edit(lab.direct, path, label('team'))],
      [lab.direct, () => edit(lab.direct, path, label('other')).then(() => touch(lab.direct, path))],
    ] as const) {
      await touch(lab.direct, path);
      const write = await readDraft(reader, path, label('b'));
      await move();
      await write.send(api);
    }

    const writes = (outcome: string) => `specgate_writes_total{front="docker",kind="service",outcome="${outcome}"}`;
    const series = await admin.series();
    expect(series).toMatchObject({
      [writes('forwarded')]: 1,
      [writes('rebased')]: 1,
      [writes('conflict')]: 1,
      [writes('unknown-base')]: 1,
      'specgate_write_wait_duration_count{front="docker",kind="service"}': 4,
      'specgate_write_upstream_duration_count{front="docker",kind="service"}': 4,
      specgate_ledger_misses_total: 1,
      specgate_queue_depth: 0,
      specgate_buffered_bytes: 0,
    });
    expect(series.specgate_ledger_entries).toBeGreaterThanOrEqual(3);
    expect(series.specgate_ledger_bytes).toBeGreaterThan(500);

    const { text } = await admin.scrape();
    expect(await run(program('promtool'), ['check', 'metrics'], { input: text })).toMatchObject({
      code: 0,
      stderr: '',
    });
  });

  test('counts the writes that wait, and each wait links to the write that held the turn', async () => {
    const [admin, collector] = [await adminListener(), await startCollector()];
    let release: () => void;
    const held = new Promise<void>((resolve) => (release = resolve));
    const tap = await startTap(lab.swarm.host, { beforeWrite: () => held });
    const { api } = await startDockerSidecar(tap.host, [...NO_FOLLOW, ...admin.args], { env: collector.env });
    const write = await readDraft(api, await newService(lab.direct));
    const [holder, ...waiters] = [newTrace(), newTrace(), newTrace()];
    const replies = [write.send(api, '', holder.headers)];
    await waitFor('the first write', () => tap.writes().length === 1);
    expect((await admin.series()).specgate_queue_depth).toBe(0);
    replies.push(...waiters.map(({ headers }) => write.send(api, '', headers)));
    await waitFor('two to wait', async () => (await admin.series()).specgate_queue_depth === 2);
    expect((await admin.series()).specgate_buffered_bytes).toBe(3 * JSON.stringify(write.spec).length);
    release();
    await Promise.all(replies);

    const { traceId, spanId } = await spanOf(collector, holder, 'specgate.write');
    const link = { traceId, spanId, attributes: { 'specgate.link': 'holder' } };
    for (const waiter of waiters) expect((await spanOf(collector, waiter, 'specgate.wait')).links).toEqual([link]);
    expect(await admin.series()).toMatchObject({ specgate_queue_depth: 0, specgate_buffered_bytes: 0 });
  });

  test('gains no series from the ids, routes and methods that callers make up', async () => {
    const admin = await adminListener();
    const { api } = await startDockerSidecar(lab.swarm.host, [...NO_FOLLOW, ...admin.args]);
    const seriesAfter = async (name: string, method: string) => {
      await api.get(`/services/${name}`);
      await api.send(method, `/${name}`);
      await api.post(`/services/${name}/update?version=1`, {});
      return Object.keys(await admin.series());
    };
    const first = await seriesAfter('one', 'PURGE');
    for (const side of ['server', 'client']) expect(String(first)).toContain(`http_${side}_request_duration_count`);
    expect(await seriesAfter('two', 'REPORT')).toEqual(first);
  });
});
