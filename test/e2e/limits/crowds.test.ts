// Loads that once exhausted the sidecar within every limit that had a flag.
import { expect, test } from 'vitest';
import {
  api,
  createService,
  idleJob,
  jobPath,
  rawGrpc,
  startDockerSidecar,
  startNomad,
  startNomadSidecar,
  startScriptedUpstream,
  startSwarm,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
import { docker } from '../../lab/client-drivers/docker.ts';
import { transport } from '../../lab/client-drivers/transport.ts';
import { startTap } from '../../lab/tap.ts';
import { suite } from '../../lab/suite.ts';
import { adminListener } from '../../lab/telemetry.ts';
import { Crowd } from './crowd.ts';
import { capAndWatch, HEAP } from './refusal.ts';

const TIMEOUT_MS = 240_000;

suite('--coalesce', ['swarm'], () => {
  test('folds the edits of 1,000 writers of one 48 KiB service', { timeout: 2 * TIMEOUT_MS }, async () => {
    const [swarm, admin] = await Promise.all([startSwarm(), adminListener()]);
    // The first write is held until all the others wait behind it.
    const allWait = async () => (await admin.series()).specgate_queue_depth === 999;
    let queued: Promise<unknown>;
    const tap = await startTap(swarm.host, { beforeWrite: () => (queued ??= waitFor('a queue', allWait, TIMEOUT_MS)) });
    const flags = ['--coalesce', '--policy', 'merge', '--follow', 'off', '--max-wait', '10m', '--write-timeout', '10m'];
    const sidecar = await startDockerSidecar(tap.host, [...flags, ...admin.args], { env: HEAP });
    const check = await capAndWatch(sidecar, admin.url);

    const { ID } = await createService(swarm.api);
    const via = transport('http', sidecar.host);
    const read = async () => docker.decode(await via(docker.read(ID), TIMEOUT_MS));
    const labels = Object.fromEntries(Array.from({ length: 768 }, (_, i) => [`label${1000 + i}`, 'x'.repeat(49)]));
    await transport('http', swarm.host)((await read()).write(labels), TIMEOUT_MS);
    const seen = await read();
    const writes = Array.from({ length: 1000 }, (_, i) => via(seen.write({ ...labels, [`w${i}`]: '1' }), TIMEOUT_MS));

    expect(new Set((await Promise.all(writes)).map((answer) => docker.verdict(answer)))).toEqual(new Set(['applied']));
    expect(Object.keys((await read()).spec)).toHaveLength(768 + 1000);
    expect(tap.writes().length).toBeLessThan(100);
    await check();
  });
});

suite('--nomad-index authored', ['namespace', 'nomad'], () => {
  test('serves two reads at once of a 16 MB job with a long history', { timeout: 2 * TIMEOUT_MS }, async () => {
    const [nomad, admin] = await Promise.all([startNomad(), adminListener()]);
    const sidecar = await startNomadSidecar(nomad, ['--nomad-index', 'authored', ...admin.args], { env: HEAP });
    const check = await capAndWatch(sidecar, admin.url);
    const job = idleJob(undefined, { ParameterizedJob: {} });
    let index: number;
    for (const letter of 'abcd') {
      const Job = { ...job, Meta: { pad: letter.repeat(16e6) } };
      index = (await nomad.api.ok('PUT', '/v1/jobs', { Job })).JobModifyIndex;
    }
    const replies = await Promise.all([0, 1].map(() => sidecar.api.read(jobPath(job.ID))));
    expect(replies.map(({ JobModifyIndex, Meta }) => [JobModifyIndex, Meta.pad.length])).toEqual([
      [index, 16e6],
      [index, 16e6],
    ]);
    await check();
  });
});

test('callers past the free ones take from the budget, whichever front they use', async () => {
  const [upstream, admin] = await Promise.all([
    startScriptedUpstream((_, response) => response.end()),
    adminListener(),
  ]);
  const control = `unix://${tempDir()}/control.sock`;
  const swarmkit = ['--swarmkit-listen', control, '--swarmkit-upstream', `unix://${tempDir()}/absent.sock`];
  const limits = ['--max-buffered', '1MiB', '--max-body', '64KiB', '--read-timeout', '5m', '--follow', 'off'];
  const sidecar = await startDockerSidecar(upstream.host, [...swarmkit, ...limits, ...admin.args]);
  const sessions = await Promise.all([0, 1].map(() => rawGrpc(control, { tls: false })));
  const refusals = [];
  for (let i = 0; i < 4200; i++) {
    const { result } = sessions[i % 2].open('/docker.swarmkit.v1.Control/UpdateService');
    void result.then(({ details }) => refusals.push(details));
  }
  // 4,096 are free, and 37 fit into seven eighths of the budget.
  await waitFor('the refusals', () => refusals.length === 4200 - 4096 - 37);
  expect([...new Set(refusals)]).toEqual([expect.stringMatching(/--max-buffered\); the call was not sent$/)]);
  await Crowd.refusal(await new Crowd().join(sidecar.host, 'GET /_ping HTTP/1.1\r\n\r\n'), '--max-buffered');

  for (const { session } of sessions) session.destroy();
  await waitFor('an empty budget', async () => (await admin.series()).specgate_buffered_bytes === 0);
  expect((await api(sidecar.host).get('/_ping')).status).toBe(200);
});
