// The way to Nomad: TLS, an agent that is down, and replies that prove nothing.
import { expect, test } from 'vitest';
import {
  api,
  checkedRegister,
  createJob,
  dial,
  idleJob,
  jobPath,
  scaleJob,
  startNomad,
  startNomadSidecar,
  startScriptedUpstream,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { adminListener } from '../../lab/telemetry.ts';
import { provider } from './provider.ts';

suite('an upstream', ['namespace', 'nomad'], () => {
  test('with mutual TLS serves writes, side reads and blocking queries', async () => {
    const nomad = await startNomad({ tls: true });
    const sidecar = await startNomadSidecar(nomad);
    const job = await createJob(nomad.api);
    await scaleJob(sidecar.api, job.ID, 1);
    expect((await checkedRegister(sidecar.api, job)).headers['specgate-outcome']).toBe('rebased');
    expect((await sidecar.api.read(jobPath(job.ID, '?index=1'))).ID).toBe(job.ID);

    const untrusting = await startNomadSidecar({ url: nomad.url });
    expect(await untrusting.api.get('/v1/jobs')).toMatchObject({
      status: 502,
      text: expect.stringContaining('VERIFY'),
    });
  });

  test.each(['live', 'authored'])(
    'that is down on port 4040 does not make Terraform forget a job (%s)',
    async (index) => {
      const sidecar = await startNomadSidecar({ url: 'http://127.0.0.1:4040' }, [
        '--nomad-index',
        index,
        '--nomad-shared',
      ]);
      await expect(provider('web').refresh(sidecar.api)).rejects.toThrow(/specgate: cannot reach the upstream/);
      expect((await sidecar.api.post('/v1/jobs', { Job: idleJob() })).text).toMatch(/:4040 .*the write was not sent$/);
    },
  );
});

test.each([
  ['a lost leader', 'leadership lost while committing log'],
  ['an error that quotes a conflict', 'bad name: Enforcing job modify index 1: job does not exist'],
])('a write that gets %s is not sent again', async (_name, text) => {
  const upstream = await startScriptedUpstream(({ url }, response) =>
    response.writeHead(url.startsWith('/v1/var/') ? 200 : 500).end(text),
  );
  const sidecar = await startNomadSidecar({ url: upstream.host });
  expect((await checkedRegister(sidecar.api, idleJob(), 1)).text).toBe(text);
  expect(upstream.requests.filter(({ url }) => url === '/v1/jobs')).toHaveLength(1);
});

test("a rival's newer index never ends up on an older body", async () => {
  const version = (Version: number, Priority: number) => ({
    ID: 'web',
    NodePool: 'default',
    Version,
    Priority,
    CreateIndex: 10,
    JobModifyIndex: 10 + Version,
  });
  // The rival wrote version 2 between the read and the read of the history.
  const Versions = [version(2, 70), version(1, 50), version(0, 50)];
  const upstream = await startScriptedUpstream(({ url }, response) =>
    response.end(JSON.stringify(url.includes('/versions') ? { Versions } : version(url.includes('stale') ? 9 : 1, 50))),
  );
  const sidecar = await startNomadSidecar({ url: upstream.host }, ['--nomad-index', 'authored']);
  expect((await sidecar.api.read('/v1/job/web')).JobModifyIndex).toBe(10);
  expect((await sidecar.api.read('/v1/job/web?stale')).JobModifyIndex).toBe(19);
  const histories = upstream.requests.filter(({ url }) => url.includes('/versions'));
  expect(histories.at(-1).url).toBe('/v1/job/web/versions?namespace=default');
});

test.each(['live', 'authored'])('a shutdown does not wait for a blocking read of a job (%s)', async (index) => {
  const upstream = await startScriptedUpstream(({ url }, response) => url.includes('index=') || response.end('{}'));
  const sidecar = await startNomadSidecar({ url: upstream.host }, ['--nomad-index', index]);
  const blocked = sidecar.api.get('/v1/job/web?index=5').catch((error) => error.code);
  await waitFor('the read', () => upstream.requests.some(({ url }) => url.includes('index=')));
  // The sidecar gives other requests 7 s.
  expect(await sidecar.stop('SIGTERM', 6000)).toBe(0);
  expect(await blocked).toBe('ECONNRESET');
});

test('requests that wait for a connection are bounded, and do not hold up other kinds', async () => {
  const upstream = await startScriptedUpstream(({ url }, response) => url.includes('index=') || response.end('{}'));
  const sidecar = await startNomadSidecar({ url: upstream.host }, ['--nomad-max-connections', '1']);
  const watch = '/v1/nodes?index=5';
  // One gets the connection, 1024 wait, and so one is refused.
  const callers = [];
  for (let batch = 0; batch < 19; batch++) {
    for (const caller of await Promise.all(Array.from({ length: 54 }, () => dial(sidecar.url)))) {
      caller.write(`GET ${watch} HTTP/1.1\r\nHost: nomad\r\n\r\n`);
      callers.push(caller);
    }
  }
  await waitFor('a refusal', () => callers.some(({ received }) => /^HTTP\/1.1 503[^]*1024 requests/.test(received)));
  expect((await sidecar.api.get('/v1/nodes')).status).toBe(200);
  expect((await sidecar.api.post('/v1/jobs', { Job: idleJob() })).status).toBe(200);
});

test('deadlines pass for requests that wait for a connection', async () => {
  const upstream = await startScriptedUpstream(() => {});
  const admin = await adminListener();
  // Of 100 connections, 16 are for writes. These writes never end, so only a deadline can bring an answer.
  const flags = ['--no-nomad-shared', '--nomad-max-connections', '100', '--write-timeout', '2s', ...admin.args];
  const sidecar = await startNomadSidecar({ url: upstream.host }, flags);
  const write = () => sidecar.api.post('/v1/jobs', { Job: idleJob() });
  const slow = Array.from({ length: 16 }, write);
  await waitFor('16 writes', () => upstream.requests.length === 16);
  const [ready, queued] = await Promise.all([api(admin.url).get('/readyz'), write(), ...slow]);
  expect(ready).toMatchObject({ status: 503, text: expect.stringContaining('did not answer in time') });
  expect(queued.text).toMatch(/was not sent$/);
  expect(upstream.requests).toHaveLength(16);
  await sidecar.stop('SIGKILL');
});
