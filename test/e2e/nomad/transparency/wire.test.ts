// Everything that is not a job write behaves as it does directly.
import { once } from 'node:events';
import { get } from 'node:http';
import { beforeAll, expect, test } from 'vitest';
import {
  createJob,
  defer,
  dial,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  startNomad,
  startNomadSidecar,
  unique,
  waitFor,
} from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';

suite('through the Nomad front', ['root', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
    sidecar = await startNomadSidecar(nomad);
  });

  test('replies are gzipped for those who ask, and only for them', async () => {
    const Job = idleJob();
    for (const encoding of ['gzip', 'identity']) {
      const headers = { 'Accept-Encoding': encoding };
      const written = await fetch(`${sidecar.url}/v1/jobs`, { method: 'PUT', body: JSON.stringify({ Job }), headers });
      const read = await fetch(sidecar.url + jobPath(Job.ID), { headers });
      for (const reply of [written, read]) {
        expect(reply.headers.get('content-encoding') ?? 'identity').toBe(encoding);
        expect(await reply.json()).toHaveProperty('JobModifyIndex');
      }
    }
  });

  test('integers past 2^53 keep every digit, also in a rebased write', async () => {
    const Job = idleJob();
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    await nomad.api.ok('PUT', jobPath(Job.ID, '/scale'), { Count: 1, Target: { Group: 'web' } });
    const long = '"ShutdownDelay":9007199254740993';
    const body = JSON.stringify({ Job, EnforceIndex: true, JobModifyIndex }).replace('"Driver"', `${long},"Driver"`);
    expect((await sidecar.api.post('/v1/jobs', body)).headers['specgate-outcome']).toBe('rebased');
    expect((await sidecar.api.get(jobPath(Job.ID))).text).toContain(long);
  });

  test("a blocking query lasts as long as it asks to, whatever the sidecar's timeouts", async () => {
    const hasty = await startNomadSidecar(nomad, ['--read-timeout', '100ms', '--write-timeout', '100ms']);
    const began = performance.now();
    const reply = await hasty.api.get('/v1/namespaces?index=999999&wait=700ms');
    expect([reply.status, performance.now() - began >= 700]).toEqual([200, true]);
  });

  test('the event stream delivers each event as it happens', async () => {
    const id = unique('job');
    const stream = await dial(sidecar.url);
    stream.write(`GET /v1/event/stream?topic=Job:${id} HTTP/1.1\r\nHost: nomad\r\n\r\n`);
    await stream.until('200 OK');
    const { JobModifyIndex } = await createJob(sidecar.api, idleJob(id));
    expect(await stream.until(`"JobModifyIndex":${JobModifyIndex}`)).toContain('JobRegistered');
  });

  test('logs are followed, and `alloc exec` carries input, output and the exit code', async () => {
    const job = idleJob(undefined, { Datacenters: ['*'] });
    const script = 'echo first; until [ -e go ]; do sleep 0.05; done; echo second; exec sleep 600';
    job.TaskGroups[0].Tasks[0].Config = { command: '/bin/sh', args: ['-c', script] };
    await createJob(sidecar.api, job);
    const { ID } = await waitFor('a running allocation', async () =>
      (await sidecar.api.read(jobPath(job.ID, '/allocations'))).find(({ ClientStatus }) => ClientStatus === 'running'),
    );
    // The CLI would otherwise try the node itself first, and pass the sidecar by.
    const logs = await dial(sidecar.url);
    logs.write(
      `GET /v1/client/fs/logs/${ID}?task=main&type=stdout&follow=true&plain=true HTTP/1.1\r\nHost: nomad\r\n\r\n`,
    );
    await logs.until('first');

    const command = encodeURIComponent(JSON.stringify(['/bin/sh', '-c', 'read word; touch go; echo $word; exit 3']));
    const upgrade = (origin: string) =>
      `GET /v1/client/allocation/${ID}/exec?task=main&command=${command} HTTP/1.1\r\nHost: nomad\r\nOrigin: ${origin}\r\n` +
      'Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n' +
      `Sec-WebSocket-Key: ${Buffer.alloc(16).toString('base64')}\r\n\r\n`;
    const [exec, foreign] = [await dial(sidecar.url), await dial(sidecar.url)];
    foreign.write(upgrade('http://elsewhere'));
    expect(await foreign.until('\r\n\r\n')).toMatch(/^HTTP\/1.1 403/);
    exec.write(upgrade('http://nomad'));
    await exec.until('101 Switching Protocols');
    for (const stdin of [{ data: btoa('hello\n') }, { close: true }]) {
      // One text frame, masked with zeros.
      const frame = JSON.stringify({ stdin });
      exec.write(`\x81${String.fromCharCode(0x80 + frame.length)}\0\0\0\0${frame}`);
    }
    await exec.until(btoa('hello\n'));
    await exec.until('"exit_code":3');
    await logs.until('second');
  });

  test('the web UI and its redirect arrive unchanged', async () => {
    const [, asset] = /src="(\/ui\/assets\/[^"]+)"/.exec((await nomad.api.get('/ui/')).text);
    for (const path of ['/', '/ui/jobs', asset]) {
      const [direct, through] = await Promise.all([nomad, sidecar].map(({ api }) => api.get(path)));
      expect(through.text === direct.text, path).toBe(true);
      expect([through.status, { ...through.headers, date: '' }]).toEqual([
        direct.status,
        { ...direct.headers, date: '' },
      ]);
    }
  });

  test("a variable's own cas stays exact", async () => {
    const put = (cas: number, a: string) => sidecar.api.send('PUT', `/v1/var/app?cas=${cas}`, { Items: { a } });
    const { json } = await put(0, '1');
    await put(json.ModifyIndex, '2');
    const stale = await put(json.ModifyIndex, '3');
    expect([stale.status, stale.json.Items, stale.headers['specgate-outcome']]).toEqual([409, { a: '2' }, undefined]);
  });

  /** Opens 150 blocking queries on a new variable, and returns their statuses as they come. */
  async function block(url: string) {
    const path = `/v1/var/${unique('watched')}`;
    const { ModifyIndex } = await nomad.api.ok('PUT', path, { Items: { a: '1' } });
    const statuses: number[] = [];
    const queries = Array.from({ length: 150 }, () =>
      get(`${url}${path}?index=${ModifyIndex}`, { agent: false }, (reply) => statuses.push(reply.resume().statusCode)),
    );
    defer(() => queries.map((query) => query.destroy()));
    await Promise.all(
      queries.map((query) =>
        once(
          query.on('error', () => {}),
          'finish',
        ).catch(() => {}),
      ),
    );
    return { statuses, path };
  }

  test.each([
    ['beside the agent', []],
    ['within one address', ['--nomad-max-connections', '100']],
  ])('150 blocking queries starve neither writes nor reads, %s', async (_name, args) => {
    const own = await startNomadSidecar(nomad, args);
    const { statuses, path } = await block(own.url);
    const { ID } = await createJob(own.api);
    await editJob(own.api, ID, (job) => (job.Priority = 70));
    expect(statuses).toEqual([]);
    await own.api.ok('PUT', path, { Items: { a: '2' } });
    await waitFor('every query to be answered', () => statuses.length === 150);
    expect(new Set(statuses)).toEqual(new Set([200]));
  });

  // Last, since Nomad counts these connections until their queries end.
  test('directly, 150 blocking queries do', async () => {
    const { statuses } = await block(nomad.url);
    await waitFor('a refusal', () => statuses.includes(429));
    expect((await nomad.api.post('/v1/jobs', { Job: idleJob() }).catch(() => ({ status: 429 }))).status).toBe(429);
  });
});
