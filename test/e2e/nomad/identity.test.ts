// However a write is spelled, it takes the turn of the job that Nomad then writes. Two real regions are the judge.
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import {
  checkedRegister,
  createJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  scaleJob,
  startNomad,
  startNomadSidecar,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { newTrace } from '../../lab/telemetry.ts';

suite('which job a write means', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let regions: Record<string, Nomad>;
  let sidecar: NomadSidecar;
  let elaborate: NomadSidecar;
  beforeAll(async () => {
    const [us, eu] = await Promise.all(['us', 'eu'].map((name) => startNomad({ config: `region = "${name}"` })));
    [nomad, regions] = [us, { us, eu }];
    await us.api.ok('PUT', `/v1/agent/join?address=127.0.0.1:${eu.server.ports.serf}`);
    for (const { api } of [us, eu]) for (const Name of 'abc') await api.ok('PUT', '/v1/namespace', { Name });
    await waitFor('federation', () => us.api.read('/v1/status/leader?region=eu'));
    [sidecar, elaborate] = await Promise.all([
      startNomadSidecar(us, ['--max-body', '1MiB']),
      startNomadSidecar(us, ['--policy', 'merge', '--nomad-index', 'authored', '--nomad-shared']),
    ]);
  });

  async function versions() {
    const lists = Object.entries(regions).map(async ([region, { api }]) =>
      (await api.read('/v1/jobs?namespace=*')).map((job) => [
        `${region} ${job.Namespace}/${job.ID}`,
        job.JobModifyIndex,
      ]),
    );
    return new Map<string, number>((await Promise.all(lists)).flat());
  }

  /** Sends a write, and returns the job whose turn it took. */
  async function turnOf(method: string, path: string, body?: unknown, headers = {}) {
    const { traceId, headers: traced } = newTrace();
    const reply = await sidecar.api.send(method, path, body, { ...headers, ...traced });
    expect(reply.status, reply.text).toBe(200);
    const { region = 'us', id } = await waitFor('the log line', () =>
      sidecar.logs('write').find(({ trace_id }) => trace_id === traceId),
    );
    return `${region} ${id}`;
  }

  async function expectTurnOfWritten(...request: Parameters<typeof turnOf>) {
    const before = await versions();
    const turn = await turnOf(...request);
    expect([...(await versions())].filter(([job, index]) => before.get(job) !== index).map(([job]) => job)).toEqual([
      turn,
    ]);
    return turn;
  }

  // @ is a new id, and ~ the rest of a job.
  test.each([
    ['POST /v1/job/@', '{"Job":{"ID":"@",~}}', 'us default/@'],
    ['PUT /v1/job/', '{"Job":{"ID":"@",~}}', 'us default/@'],
    ['PUT /v1/%6aobs', ' \n{"job" : {"iD":"@",~}} trailing junk', 'us default/@'],
    ['PUT http://elsewhere/v1/jobs', '{"J\\u006fb":{"ID":"\\u0078@",~}}{"Job":{"ID":"no"}}', 'us default/x@'],
    ['PUT /v1/jobs', '{"Job":{"ID":"no","id":"@","Namespace":"a",~},"JOB":{"Priority":9}}', 'us a/@'],
    ['PUT /v1/jobs', '{"Job":{"ID":"no","Namespace":"a"},"Job":null,"Job":{"ID":"@",~}}', 'us default/@'],
    ['PUT /v1/jobs', '{"Job":{"ID":"@","Namespace":"a","namespace":null,~}}', 'us default/@'],
    ['PUT /v1/jobs', '{"Nameſpace":"b","Namespace":null,"Job":{"ID":"@","Namespace":"a",~}}', 'us b/@'],
    ['PUT /v1/jobs', '{"Job":{"Meta":{"ID":"no\\"}"},"ID":"@\\ud800",~}}', 'us default/@\ufffd'],
    ['PUT /v1/jobs?n%61mespace=c&namespace=a', '{"Namespace":"b","Job":{"ID":"@",~}}', 'us c/@'],
    ['PUT /v1/jobs?namespace=&namespace=c', '{"Job":{"ID":"@","Namespace":"a",~}}', 'us a/@'],
    ['PUT /v1/jobs?namespace=c;x&Namespace=b', '{"Job":{"ID":"@",~}}', 'us default/@'],
    ['PUT /v1/jobs?region=us', '{"Job":{"ID":"@","Region":"eu",~}}', 'us default/@'],
    ['PUT /v1/jobs?region=us', '{"Region":"eu","Job":{"ID":"@",~}}', 'eu default/@'],
    ['PUT /v1/jobs?region=global', '{"Job":{"ID":"@","Region":"eu",~}}', 'us default/@'],
    ['PUT /v1/jobs', '{"Job":{"ID":"@","Region":"eu",~}}', 'eu default/@'],
  ])('%s %j', async (line, body, expected) => {
    const id = unique('job');
    const rest = JSON.stringify({ ...idleJob(), ID: undefined }).slice(1, -1);
    const [method, path] = line.replace('@', id).split(' ');
    // Nomad reads neither header.
    const headers = { 'X-Nomad-Namespace': 'c', 'Content-Encoding': 'gzip' };
    const turn = await expectTurnOfWritten(method, path, body.replace('@', id).replace('~', rest), headers);
    expect(turn).toBe(expected.replace('@', id));
  });

  test('every other route that writes a job, with an id that needs escaping', async () => {
    const JobID = 'a/b%2F?c#é';
    const path = (rest: string) => jobPath(JobID, rest);
    for (const Namespace of ['default', 'a']) await createJob(nomad.api, idleJob(JobID, { Namespace }));
    const scale = { Count: 2, Target: { Group: 'web' }, Namespace: 'a', Region: 'eu' };
    expect(await expectTurnOfWritten('POST', path('/scale').replace('%2F', '/'), scale)).toBe(`us default/${JobID}`);
    expect(await expectTurnOfWritten('PUT', path('/scale?namespace=a&region=us'), scale)).toBe(`us a/${JobID}`);
    await expectTurnOfWritten('PUT', path('/revert'), { JobID, JobVersion: 0, namespace: 'a' });
    await expectTurnOfWritten('PUT', path('/revert?region=us'), { JobID, JobVersion: 0, Region: 'eu' });
    await expectTurnOfWritten('PUT', path('/stable'), { JobID, JobVersion: 1, Stable: true, Namespace: 'a' });
    await expectTurnOfWritten('DELETE', path(''));

    const { ID } = await createJob(nomad.api);
    expect(await turnOf('PUT', jobPath(ID, '/versions/one/tag'), { Version: 0 })).toBe(`us default/${ID}`);
    expect(await turnOf('DELETE', jobPath(ID, '/anything/one/tag'))).toBe(`us default/${ID}`);
  });

  test('side reads go to the same job as the write, among namesakes', async () => {
    const id = 'x/y%?#';
    await createJob(nomad.api, idleJob(id, { Namespace: 'b', Priority: 9 }));
    await createJob(regions.eu.api, idleJob(id, { Priority: 8 }));
    const job = await createJob(regions.eu.api, idleJob(id, { Namespace: 'b' }));
    await regions.eu.api.ok('PUT', jobPath(id, '/scale?namespace=b'), { Count: 1, Target: { Group: 'web' } });
    expect((await checkedRegister(sidecar.api, job)).headers['specgate-outcome']).toBe('rebased');
  });

  test('a read that names no region is the base of a write that does, after history has lost it', async () => {
    const job = await createJob(sidecar.api);
    expect(job.Region).toBe('us');
    for (let i = 0; i < 7; i++) await scaleJob(nomad.api, job.ID, 1);
    expect((await checkedRegister(sidecar.api, job)).headers['specgate-outcome']).toBe('rebased');
  });

  test('a remembered job is not the base of its namesake in another region', async () => {
    const job = await createJob(sidecar.api);
    // The two regions' indexes may happen to agree.
    while ((await createJob(regions.eu.api, idleJob(job.ID))).JobModifyIndex === job.JobModifyIndex) {
      await regions.eu.api.ok('DELETE', jobPath(job.ID, '?purge=true'));
    }
    const reply = await checkedRegister(sidecar.api, { ...job, Region: 'eu' });
    expect(reply.headers['specgate-outcome']).toBe('unknown-base');
  });

  test('a job whose id ends as another route does is not mistaken for what that route shows', async () => {
    const { ID } = await createJob(nomad.api);
    const Job = idleJob(`${ID}/scale`);
    const { JobModifyIndex } = await nomad.api.ok('PUT', '/v1/jobs', { Job });
    await scaleJob(nomad.api, Job.ID, 2);
    expect((await checkedRegister(sidecar.api, Job, JobModifyIndex)).headers['specgate-outcome']).toBe('unknown-base');
  });

  test.each<[string, string, string | Buffer | undefined]>([
    ['no body', '/v1/jobs', undefined],
    ['half a body', '/v1/jobs', '{"Job":{"ID":"a\\'],
    ['no job', '/v1/jobs', 'null'],
    ['a list', '/v1/job/a/scale', '[1]'],
    ['wrong types', '/v1/jobs', '{"Job":{"ID":7},"EnforceIndex":true,"JobModifyIndex":"7"}'],
    [
      'an index past 64 bits',
      '/v1/jobs',
      '{"Job":{"ID":"a"},"EnforceIndex":true,"JobModifyIndex":99999999999999999999}',
    ],
    ['a gzipped body', '/v1/jobs', gzipSync(JSON.stringify({ Job: idleJob() }))],
    ['another id than the path', '/v1/job/a', '{"Job":{"ID":"b"}}'],
    ['an unknown region', '/v1/jobs?region=mars', JSON.stringify({ Job: idleJob() })],
    ['an unknown namespace', '/v1/jobs?namespace=none', JSON.stringify({ Job: idleJob() })],
    ['an unknown deployment', '/v1/deployment/fail/none', undefined],
    ['a plan of the wrong type', '/v1/job/a/plan', '{"Job":{"ID":"a","TaskGroups":[{"Scaling":7}]}}'],
    ['a path that is not clean', '/v1//jobs', JSON.stringify({ Job: idleJob() })],
  ])("%s gets Nomad's own answer", async (_name, path, body) => {
    const [direct, through] = [await nomad.api.send('PUT', path, body), await sidecar.api.send('PUT', path, body)];
    expect(direct.status).toBeGreaterThan(299);
    expect([through.status, through.text]).toEqual([direct.status, direct.text]);
    // A region that cannot be reached gives no lock.
    const expected = path.includes('mars') ? [503, expect.stringContaining(direct.text)] : [direct.status, direct.text];
    const { status, text } = await elaborate.api.send('PUT', path, body);
    expect([status, text]).toEqual(expected);
  });

  test.each([
    [413, '--max-body', { big: 'x'.repeat(2 ** 20) }],
    [400, '--max-depth', JSON.parse(`${'{"a":'.repeat(200)}1${'}'.repeat(200)}`)],
  ])('a body past a limit gets a %i that names %s', async (status, flag, Config) => {
    const Job = idleJob();
    Job.TaskGroups[0].Tasks[0].Config = Config;
    const reply = await sidecar.api.post('/v1/jobs', { Job });
    expect([reply.status, reply.text]).toEqual([status, expect.stringMatching(`^specgate: .*${flag}.*not sent$`)]);
    expect((await nomad.api.get(jobPath(Job.ID))).status).toBe(404);
  });
});
