// /metrics on the admin listener.
import { expect, test } from 'vitest';
import { edit, program, run, startDockerSidecar, touch } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { label, NO_FOLLOW, newService, readDraft, useSwarm } from '../docker/fixture.ts';
import { adminListener } from './fixture.ts';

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
});
