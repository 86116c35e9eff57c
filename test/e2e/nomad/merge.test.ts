// `--policy merge`, on stored jobs that are posted back and on sparse ones.
import { inspect } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import {
  checkedRegister,
  createJob,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  scaleJob,
  startCollector,
  startNomad,
  startNomadSidecar,
  tokenHeader,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { jobFile, richJob } from '../../lab/nomad-files.ts';

suite('merging', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  let collector: Awaited<ReturnType<typeof startCollector>>;
  beforeAll(async () => {
    [nomad, collector] = await Promise.all([startNomad({ acl: true }), startCollector()]);
    sidecar = await startNomadSidecar(nomad, ['--policy', 'merge'], { env: collector.env });
  });

  const group = (job) => job.TaskGroups[0];
  const task = (job) => group(job).Tasks[0];
  const changed = (job, change) => {
    const copy = structuredClone(job);
    change(copy);
    return copy;
  };

  /** Two sparse edits from one base. The rival's goes straight to Nomad. */
  async function race(Job, rival, mine) {
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    await createJob(nomad.api, changed(Job, rival));
    const reply = await checkedRegister(sidecar.api, changed(Job, mine), JobModifyIndex);
    return { reply, stored: await nomad.api.read(jobPath(Job.ID)) };
  }

  test('16 writers add their own Meta keys with no retry, at two upstream calls for most writes', async () => {
    const { ID } = await createJob(nomad.api);
    const writer = async (n: number) => {
      for (const key of [`a${n}`, `b${n}`, `c${n}`]) {
        const job = await sidecar.api.read(jobPath(ID));
        expect((await checkedRegister(sidecar.api, { ...job, Meta: { ...job.Meta, [key]: 'x' } })).status).toBe(200);
      }
    };
    await Promise.all(Array.from({ length: 16 }, (_, n) => writer(n)));
    expect(Object.keys((await nomad.api.read(jobPath(ID))).Meta)).toHaveLength(48);

    const writes = () => collector.spans.filter(({ name }) => name === 'specgate.write');
    await waitFor('the spans', () => writes().length === 48);
    const isOnJob = ({ kind, name, attributes }) =>
      kind === 'client' && name.includes('/v1/job') && !JSON.stringify(attributes).includes('specgate-probe');
    const calls = writes().map((write) => collector.children(write).filter(isOnJob));
    const isHistory = ({ name }) => name === 'GET /v1/job/{id}/versions';
    // One reading of the history serves all the writes that wait.
    expect(calls.flat().filter(isHistory).length).toBeLessThan(48 / 2);
    const others = calls.map((spans) => spans.filter((span) => !isHistory(span)));
    expect(new Set(others.flat().map(({ name }) => name))).toEqual(new Set(['PUT /v1/jobs', 'GET /v1/job/{id}']));
    // Only a write that found the turn free is first sent as it came.
    const waited = writes().map((write) => collector.children(write).some(({ links }) => links.length > 0));
    expect(Math.max(...others.filter((_, i) => waited[i]).map(({ length }) => length))).toBe(2);
  });

  test('eight CLIs add eight variables from one plan, and are told what was merged', async () => {
    const file = (env: string) =>
      jobFile(`job "eight" {
        type = "batch"
        group "web" {
          task "main" {
            driver = "raw_exec"
            config { command = "/bin/true" }
            env { ${env} }
          }
        }
      }`);
    await nomad.cli.must(['job', 'run', '-detach', file('')]);
    const index = String((await nomad.api.read(jobPath('eight'))).JobModifyIndex);
    const run = (name: string) =>
      sidecar.cli.must(['job', 'run', '-detach', '-check-index', index, file(`${name} = "1"`)]);
    const outputs = await Promise.all('ABCDEFGH'.split('').map(run));
    const stored = await nomad.api.read(jobPath('eight'));
    expect(Object.keys(task(stored).Env).sort()).toEqual('ABCDEFGH'.split(''));
    const warning = /Job Warnings:\nspecgate: merged .* keeping its changes to TaskGroups.web.Tasks.main.Env.[A-H]/;
    expect(outputs.filter((output) => warning.test(output))).toHaveLength(7);
    const source = JSON.parse(await nomad.cli.must(['job', 'inspect', '-hcl', 'eight']));
    expect(task(source).Env).toEqual(task(stored).Env);
  });

  test("a deploy keeps a rival's scale, and the policy's minimum does not follow the count", async () => {
    const Job = idleJob(undefined, { group: { Count: null, Scaling: { Max: 9 } } });
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    await scaleJob(nomad.api, Job.ID, 5);
    task(Job).Config.command = '/bin/true';
    expect((await checkedRegister(sidecar.api, Job, JobModifyIndex)).json.Warnings).toMatch(/TaskGroups.web.Count$/);
    expect(group(await nomad.api.read(jobPath(Job.ID)))).toMatchObject({
      Count: 5,
      Scaling: { Min: 1 },
      Tasks: [{ Config: { command: '/bin/true' } }],
    });
  });

  test('a checked scale passes an edit, and collides with another scale', async () => {
    const { ID, JobModifyIndex } = await createJob(nomad.api);
    await editJob(nomad.api, ID, (job) => (job.Meta = { a: '1' }));
    const scale = (Count) =>
      sidecar.api.post(jobPath(ID, '/scale'), { Count, Target: { Group: 'web' }, JobModifyIndex });
    expect((await scale(3)).headers['specgate-outcome']).toBe('merged');
    for (const count of [1, 4])
      expect((await scale(count)).text).toMatch(
        /read: TaskGroups.web.Count\) \(by token "Bootstrap Token", \d+ s ago\)$/,
      );
    expect(await nomad.api.read(jobPath(ID))).toMatchObject({ Meta: { a: '1' }, TaskGroups: [{ Count: 3 }] });
  });

  test('a duplicate is acknowledged without a write, to a token that may write', async () => {
    const Job = richJob();
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    task(Job).Config.command = '/bin/true';
    const first = await checkedRegister(sidecar.api, Job, JobModifyIndex);
    const as = async (policy: string) =>
      checkedRegister(
        sidecar.api,
        Job,
        JobModifyIndex,
        tokenHeader(await nomad.tokenFor(`namespace "default" { policy = "${policy}" }`)),
      );
    expect((await as('read')).status).toBe(403);
    const again = await as('write');
    expect(again.headers['specgate-outcome']).toBe('merged');
    expect(again.json).toEqual({ ...first.json, Warnings: expect.stringContaining('specgate: merged') });
    expect((await nomad.api.read(jobPath(Job.ID))).Version).toBe(1);
  });

  test.each<[string, (job: any) => unknown, (job: any) => unknown, string]>([
    ['two values for a field', (j) => (j.Priority = 60), (j) => (j.Priority = 70), 'Priority'],
    ['a stop and a run', (j) => (j.Stop = true), (j) => (j.Priority = 70), 'Stop'],
    ['an empty variable that one removes', (j) => (task(j).Env.EMPTY = 'x'), (j) => (task(j).Env = {}), 'Env.EMPTY'],
    ['a change in a task that was renamed', (j) => (task(j).Name = 'other'), (j) => (task(j).User = 'u'), 'Tasks.main'],
    ['cores against megahertz', (j) => (task(j).Resources.Cores = 2), (j) => (task(j).Resources = {}), 'Cores'],
    ['a driver and its config', (j) => (task(j).Driver = 'exec'), (j) => (task(j).Config.x = 1), 'main.Driver'],
    [
      'two edits of one template',
      (j) => (task(j).Templates[0].EmbeddedTmpl = 'b'),
      (j) => (task(j).Templates[0].Uid = 0),
      'Templates',
    ],
    [
      'a new group, and a policy that it may be meant to inherit',
      (j) => j.TaskGroups.push({ ...group(idleJob()), Name: 'more' }),
      (j) => (j.Reschedule = { Attempts: 3 }),
      'TaskGroups.web.ReschedulePolicy',
    ],
  ])('%s conflict', async (_name, rival, mine, path) => {
    const { reply, stored } = await race(richJob(), rival, mine);
    expect([reply.status, reply.headers['specgate-outcome'], stored.Version]).toEqual([500, 'conflict', 1]);
    expect(reply.text.split('read: ')[1]).toContain(path);
  });

  test('a service whose name Nomad fills in stays deleted', async () => {
    const { stored } = await race(
      richJob(),
      (job) => (task(job).Services = group(job).Services = null),
      (job) => (job.Priority = 70),
    );
    expect([stored.Priority, task(stored).Services, group(stored).Services]).toEqual([70, null, null]);
  });

  test('field names may be in any case, and long integers stay exact', async () => {
    const Job = idleJob();
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    await scaleJob(nomad.api, Job.ID, 4);
    const body = JSON.stringify({
      Job: changed(Job, (job) => (task(job).ShutdownDelay = 7)),
      EnforceIndex: true,
      JobModifyIndex,
    })
      .replace(/"\w+":/g, (name) => name.toLowerCase())
      .replace('"shutdowndelay":7', '"shutdowndelay":9007199254740993');
    expect((await sidecar.api.post('/v1/jobs', body)).headers['specgate-outcome']).toBe('merged');
    const { text, json } = await nomad.api.get(jobPath(Job.ID));
    expect([group(json).Count, text.includes('"ShutdownDelay":9007199254740993')]).toEqual([4, true]);
  });

  test.each([
    ['a second Job', (body: string) => body.replace(/}$/, ',"job":{"Priority":70}}')],
    ['a repeated name', (body: string) => body.replace('"Count":1', '"Count":1,"count":2')],
  ])('a body with %s is not merged', async (_name, spoil) => {
    const Job = idleJob();
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    await scaleJob(nomad.api, Job.ID, 4);
    const reply = await sidecar.api.post(
      '/v1/jobs',
      spoil(JSON.stringify({ Job, EnforceIndex: true, JobModifyIndex })),
    );
    expect(reply.headers['specgate-outcome']).toBe('conflict');
  });

  test.each(['Service', 'constructor', 7])("queued jobs of type %s get Nomad's own refusal", async (Type) => {
    const job = await createJob(nomad.api, richJob());
    await scaleJob(nomad.api, job.ID, 4);
    const bad = { ...richJob(job.ID), Type };
    const direct = await checkedRegister(nomad.api, bad, job.JobModifyIndex);
    expect(direct.text).toMatch(/Invalid job type|cannot unmarshal/);
    // A write that waits for its turn is merged before Nomad has seen it.
    const replies = await Promise.all(
      Array.from({ length: 16 }, () => checkedRegister(sidecar.api, bad, job.JobModifyIndex)),
    );
    expect(new Set(replies.map(({ status, text }) => `${status} ${text}`))).toEqual(
      new Set([`${direct.status} ${direct.text}`]),
    );
    expect((await nomad.api.read(jobPath(job.ID))).Version).toBe(1);
  });

  test('no key of a list shows in a warning, an error, the log or a span unless it looks like a name', async () => {
    const secret = 'user:hunter2@db';
    const Job = idleJob(undefined, { group: { Name: secret } });
    const rival = (job) => {
      Object.assign(group(job), {
        Count: 2,
        Constraints: [{ LTarget: secret, Operand: '=', RTarget: secret }],
        Affinities: [{ LTarget: secret, Operand: '=', RTarget: secret }],
        Spreads: [{ Attribute: secret }],
      });
      task(job).Templates = [{ DestPath: `local/${secret}`, EmbeddedTmpl: secret }];
      task(job).Artifacts = [{ GetterSource: 'http://127.0.0.1:1/never-fetched', RelativeDest: `local/${secret}` }];
      task(job).Config.args = [secret];
    };
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    await createJob(nomad.api, changed(Job, rival));
    const register = (change) => checkedRegister(sidecar.api, changed(Job, change), JobModifyIndex);
    const replies = [
      await register((job) => (task(job).Driver = 'exec')),
      await sidecar.api.post(jobPath(Job.ID, '/scale'), { Count: 1, Target: { Group: secret }, JobModifyIndex }),
      await register((job) => (job.Priority = 70)),
    ];
    expect(replies.map(({ text }) => text)).toEqual([
      expect.stringContaining('read: TaskGroups.*.Tasks.main.Driver)'),
      expect.stringContaining('read: TaskGroups.*.Count)'),
      expect.stringContaining('TaskGroups.*.Tasks.main.Templates'),
    ]);
    const printed = (value) => inspect(value, { depth: null, maxStringLength: null });
    const isOurs = (record) => printed(record).includes(`default/${Job.ID}`);
    const spans = () => collector.spans.filter((span) => span.name === 'specgate.write' && isOurs(span));
    await waitFor('the records', () => spans().length === 3 && sidecar.logs('write').filter(isOurs).length === 3);
    expect(printed([replies.map(({ text }) => text), spans(), sidecar.stderr])).not.toContain('hunter2');
  });

  test('Specgate-Policy: spec turns it off for one request', async () => {
    const job = await createJob(nomad.api);
    await scaleJob(nomad.api, job.ID, 4);
    expect((await checkedRegister(sidecar.api, job, undefined, { 'Specgate-Policy': 'spec' })).status).toBe(500);
  });
});
