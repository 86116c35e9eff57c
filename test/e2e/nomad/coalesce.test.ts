// Registers that queue for one job: under `--coalesce` they go as one, and under `merge` each spares the next a read.
import { beforeAll, expect, test } from 'vitest';
import {
  type Api,
  api,
  checkedRegister,
  createJob,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  scaleJob,
  serviceJob,
  startCollector,
  startNomad,
  startNomadSidecar,
  tokenHeader,
  waitFor,
} from '../../lab/index.ts';
import { jobFile, richJob } from '../../lab/nomad-files.ts';
import { suite } from '../../lab/suite.ts';
import { expectEnd, pause, startDeploy } from '../releases/nomad/deploying.ts';
import { tapped } from './queueing.ts';

const MOVING = /^(Version|SubmitTime|Status|\w+Index)$/;
const WRITER = 'namespace "default" { policy = "write" }';

suite('queued registers', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let collector: Awaited<ReturnType<typeof startCollector>>;
  let coalescing: Awaited<ReturnType<typeof tapped<NomadSidecar>>>;
  let merging: typeof coalescing;
  beforeAll(async () => {
    [nomad, collector] = await Promise.all([startNomad({ acl: true, client: true }), startCollector()]);
    [coalescing, merging] = await Promise.all([
      tapped(nomad, ['--coalesce'], serve),
      // A job's lock is given up after a second, and the next turn then reads anew, so counts of calls would vary.
      tapped(nomad, ['--policy', 'merge', '--no-nomad-shared'], serve),
    ]);
  });

  const serve = (behind, args: string[]) => startNomadSidecar(behind, args, { env: collector.env });
  const group = (job) => job.TaskGroups[0];
  const task = (job) => group(job).Tasks[0];
  const changed = (job, ...changes) => {
    const copy = structuredClone(job);
    for (const change of changes) change(copy);
    return copy;
  };
  const meta = (key: string) => (job) => (job.Meta = { ...job.Meta, [key]: 'x' });
  const live = (id: string) => nomad.api.read(jobPath(id));
  const statuses = (replies) => replies.map(({ status }) => status);
  /** Registers the job directly, which must store what is there already. */
  async function expectStoredAs(Job) {
    const spec = (job) => JSON.parse(JSON.stringify(job, (name, value) => (MOVING.test(name) ? undefined : value)));
    const stored = spec(await live(Job.ID));
    expect(stored).toEqual(spec(await createJob(nomad.api, Job)));
  }
  /** A register of a stored job with one change. */
  const edit =
    (through: Api, job, change, { headers = {}, ...options }: any = {}) =>
    () =>
      through.send(
        'PUT',
        '/v1/jobs',
        { Job: changed(job, change), EnforceIndex: true, JobModifyIndex: job.JobModifyIndex, ...options },
        headers,
      );
  const edits = (through: Api, job, keys: string) => keys.split('').map((key) => edit(through, job, meta(key)));

  test('eight become one version in three calls, with a reply and a record for each, and the merged source', async () => {
    const job = await createJob(nomad.api, richJob());
    const replies = await coalescing.queued(job.ID, edits(coalescing.api, job, 'abcdefgh'));
    expect(coalescing.calls(job.ID)).toEqual(['read', 'plan', 'register']);
    const stored = await live(job.ID);
    expect(stored).toMatchObject({ Version: 1, Meta: changed(job, ...'abcdefgh'.split('').map(meta)).Meta });
    for (const { json, headers } of replies) {
      expect([json.JobModifyIndex, json.EvalID]).toEqual([stored.JobModifyIndex, replies[0].json.EvalID]);
      expect(headers['specgate-outcome']).toBe('merged');
    }
    expect(replies[1].json.Warnings).toMatch(/keeping its changes to Meta.a$/);
    expect(replies[2].json.Warnings).toMatch(/keeping its changes to Meta.[ab], Meta.[ab]$/);
    const { Source } = await nomad.api.read(jobPath(job.ID, '/submission?version=1'));
    expect(JSON.parse(Source).Meta).toEqual(stored.Meta);
    const records = () => coalescing.logs('write').filter(({ name, verb }) => name === job.ID && verb === 'register');
    await waitFor('the records', () => records().length === 8);
    expect(new Set(records().map((record) => record.changed.join()))).toEqual(
      new Set('abcdefgh'.split('').map((key) => `Meta.${key}`)),
    );
  });

  test('three CLIs from one plan cause one deployment, and each follows it to its end', async () => {
    const file = ({ env = '', memory = 32, tags = '' }) =>
      jobFile(`job "three" {
        update {
          health_check     = "task_states"
          min_healthy_time = "200ms"
          auto_revert      = true
        }
        group "web" {
          service {
            provider = "nomad"
            tags     = [${tags}]
          }
          task "main" {
            driver = "raw_exec"
            config {
              command = "/bin/sleep"
              args    = ["86400"]
            }
            env { ${env} }
            resources { memory = ${memory} }
          }
        }
      }`);
    await nomad.cli.must(['job', 'run', '-detach', file({})]);
    const index = String((await live('three')).JobModifyIndex);
    const run = (values) => () => coalescing.cli.must(['job', 'run', '-check-index', index, file(values)]);
    const outputs = await coalescing.queued('three', [{ env: 'A = "1"' }, { memory: 48 }, { tags: '"t"' }].map(run));
    const stored = await live('three');
    expect(stored).toMatchObject({ Version: 1, TaskGroups: [{ Services: [{ Tags: ['t'] }] }] });
    expect(task(stored)).toMatchObject({ Env: { A: '1' }, Resources: { MemoryMB: 48 } });
    const deployments = await nomad.api.read(jobPath('three', '/deployments'));
    const [{ ID }, ...others] = deployments.filter(({ JobVersion }) => JobVersion > 0);
    expect(others).toEqual([]);
    for (const output of outputs) expect(output).toMatch(new RegExp(`${ID.slice(0, 8)}[^]*completed successfully`));
    expect(outputs[2]).toMatch(
      /changes to TaskGroups.web.Tasks.main.Env.A, TaskGroups.web.Tasks.main.Resources.MemoryMB\n/,
    );
    const source = JSON.parse(await nomad.cli.must(['job', 'inspect', '-hcl', 'three']));
    expect((await nomad.api.ok('PUT', jobPath('three', '/plan'), { Job: source, Diff: true })).Diff.Type).toBe('None');
  });

  test.each<[string, () => any, ((job: any) => unknown)[]]>([
    [
      'a new task, a removed service and a count',
      richJob,
      [
        (job) => group(job).Tasks.push({ ...task(idleJob()), Name: 'more' }),
        (job) => (group(job).Services = null),
        (job) => (group(job).Count = 2),
      ],
    ],
    [
      'settings that groups inherit, and a signal that implies a constraint',
      () => serviceJob(undefined, { Datacenters: ['nowhere'] }),
      [
        (job) => (job.Update = { ProgressDeadline: 1200e9 }),
        (job) => (task(job).KillSignal = 'SIGUSR1'),
        (job) => (group(job).RestartPolicy.Attempts = 4),
        meta('a'),
      ],
    ],
  ])('files with %s store what one file with all of it does', async (_name, make, changes) => {
    const Job = make();
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    const writes = changes.map((change) => () => checkedRegister(coalescing.api, changed(Job, change), JobModifyIndex));
    expect(statuses(await coalescing.queued(Job.ID, writes))).toEqual(changes.map(() => 200));
    expect((await live(Job.ID)).Version).toBe(1);
    await expectStoredAs(changed(Job, ...changes));
    const own = () => coalescing.logs('write').filter(({ name, verb }) => name === Job.ID && verb === 'register');
    await waitFor('the records', () => own().length === changes.length);
    // Each record names its own change, and none of the others' in the same version.
    const paths = own().flatMap((record) => record.changed ?? []);
    expect(paths).toEqual([...new Set(paths)]);
  });

  test("a file that leaves a field to the server's own default gets that, and not the stock one", async () => {
    const server = await startNomad({ config: 'server { job_default_priority = 70 }' });
    const sidecar = await tapped(server, ['--coalesce'], serve);
    expect((await createJob(server.api, idleJob(undefined, { Priority: 0 }))).Priority).toBe(70);
    const Job = idleJob(undefined, { Priority: 50 });
    const { JobModifyIndex } = await createJob(server.api, Job);
    const files = [changed(Job, (job) => (job.Priority = 0)), changed(Job, meta('a'))];
    await sidecar.queued(
      Job.ID,
      files.map((file) => () => checkedRegister(sidecar.api, file, JobModifyIndex)),
    );
    expect(await server.api.read(jobPath(Job.ID))).toMatchObject({ Priority: 70, Meta: { a: 'x' } });
  });

  test('a scale neither leads a batch nor is overtaken by one', async () => {
    const job = await createJob(nomad.api);
    const scale = (Count: number) => () =>
      coalescing.api.post(jobPath(job.ID, '/scale'), {
        Count,
        Target: { Group: 'web' },
        JobModifyIndex: job.JobModifyIndex,
      });
    const writes = [scale(3), ...edits(coalescing.api, job, 'ab'), scale(3), ...edits(coalescing.api, job, 'cd')];
    expect(statuses(await coalescing.queued(job.ID, writes))).toEqual(writes.map(() => 200));
    const { Versions } = await nomad.api.read(jobPath(job.ID, '/versions'));
    const history = Versions.map(
      (version) =>
        `${group(version).Count}${Object.keys(version.Meta ?? {})
          .sort()
          .join('')}`,
    );
    expect(history.toReversed()).toEqual(['1', '3', '3ab', '3ab', '3abcd']);
  });

  test('a token that may not write does not ride with one that may, in a header or in the body', async () => {
    const job = await createJob(nomad.api);
    const reader = await nomad.tokenFor('namespace "default" { policy = "read" }');
    const bare = api(coalescing.url);
    const replies = await coalescing.queued(job.ID, [
      edit(coalescing.api, job, meta('a')),
      edit(coalescing.api, job, meta('b'), { headers: tokenHeader(reader) }),
      edit(bare, job, meta('c'), { SecretID: nomad.token }),
      edit(bare, job, meta('d'), { SecretID: reader }),
    ]);
    expect(statuses(replies)).toEqual([200, 403, 200, 403]);
    expect((await live(job.ID)).Meta).toEqual({ a: 'x', c: 'x' });
  });

  test.each<[string, object, ((job: any) => unknown)?]>([
    ['PreserveCounts', { PreserveCounts: true }],
    ['an evaluation priority', { EvalPriority: 80 }],
    ['a policy override', { PolicyOverride: true }],
    ['an option that specgate does not know', { Later: 1 }],
    ['a Vault token', {}, (job) => (job.VaultToken = 'other')],
    ['the authored index', { headers: { 'Specgate-Nomad-Index': 'authored' } }],
  ])('a register with %s does not join one without', async (_name, options, change = () => {}) => {
    const job = await createJob(nomad.api);
    const other = edit(coalescing.api, changed(job, change), meta('b'), options);
    await coalescing.queued(job.ID, [edit(coalescing.api, job, meta('a')), other]);
    expect(await live(job.ID)).toMatchObject({ Version: 2, Meta: { a: 'x', b: 'x' } });
  });

  test.each<[string, (job: any) => unknown, number, RegExp]>([
    ['collides', (job) => (job.Meta = { a: 'other' }), 500, /changed since it was read: Meta.a/],
    ['is invalid', (job) => (group(job).Count = -1), 500, /can't be negative/],
    ['changes the type', (job) => (job.ParameterizedJob = {}), 500, /cannot update non-parameterized/],
    ['needs a right', (job) => (group(job).Volumes = { v: { Type: 'host', Source: 'v' } }), 403, /Permission denied/],
  ])('an edit that %s gets its own refusal, and the others are stored', async (_name, change, status, text) => {
    const job = await createJob(nomad.api);
    const writer = api(coalescing.url, tokenHeader(await nomad.tokenFor(WRITER)));
    const replies = await coalescing.queued(
      job.ID,
      [meta('a'), change, meta('c')].map((each) => edit(writer, job, each)),
    );
    expect(statuses(replies)).toEqual([200, status, 200]);
    expect(replies[1].text).toMatch(text);
    expect((await live(job.ID)).Meta).toEqual({ a: 'x', c: 'x' });
  });

  test.each([
    ['Specgate-Keep', { headers: { 'Specgate-Keep': 'replicas' } }],
    ['PreserveCounts', { PreserveCounts: true }],
  ])('a batch keeps the live count for callers with %s', async (_name, options) => {
    const job = await createJob(nomad.api);
    await scaleJob(nomad.api, job.ID, 5);
    const write = (key: string, Count: number) =>
      edit(coalescing.api, changed(job, meta(key)), (mine) => (group(mine).Count = Count), options);
    expect(statuses(await coalescing.queued(job.ID, [write('a', 2), write('b', 3)]))).toEqual([200, 200]);
    expect(await live(job.ID)).toMatchObject({ Version: 2, Meta: { a: 'x', b: 'x' }, TaskGroups: [{ Count: 5 }] });
  });

  test('a batch whose reply is lost is not sent again, and none of its callers is told of success', async () => {
    const job = await createJob(nomad.api);
    coalescing.hooks.onRegistered = (response) => response.destroy();
    const replies = await coalescing.queued(job.ID, edits(coalescing.api, job, 'abc'));
    coalescing.hooks.onRegistered = undefined;
    expect(statuses(replies)).toEqual([502, 502, 502]);
    expect(coalescing.calls(job.ID).filter((call) => call === 'register')).toHaveLength(1);
  });

  test('run --atomic undoes the whole of a batch', async () => {
    // With no allocations and no deployment, the job is healthy at once.
    const idle = { Count: 0, Update: { MaxParallel: 0 } };
    const job = await createJob(nomad.api, serviceJob(undefined, { Meta: { kept: 'x' }, group: idle }));
    const paused = pause();
    const run = await tapped(nomad, ['--coalesce', '--atomic', '--lock', 'batch'], async (behind, args) => {
      const started = startDeploy(behind, args, ['echo "$NOMAD_ADDR"', paused.line, 'exit 9']);
      await paused.reached(started);
      const url = await started.until('the address', () => started.stdout.trim());
      return Object.assign(started, { api: api(url, tokenHeader(nomad.token)) });
    });
    await run.queued(job.ID, edits(run.api, job, 'abc'));
    expect(await live(job.ID)).toMatchObject({ Version: 1, Meta: { a: 'x', b: 'x', c: 'x' } });
    await paused.resume();
    expectEnd(await run.result(), 9, job.ID);
    expect((await live(job.ID)).Meta).toEqual({ kept: 'x' });
  });

  test('two sidecars that share locks lose no edit of a batch', async () => {
    const args = ['--coalesce', '--nomad-shared', '--nomad-token-file', jobFile(nomad.token, 'token')];
    const sidecars = await Promise.all([startNomadSidecar(nomad, args), startNomadSidecar(nomad, args)]);
    const { ID } = await createJob(nomad.api);
    await Promise.all(Array.from({ length: 24 }, (_, n) => editJob(sidecars[n % 2].api, ID, meta(`k${n}`))));
    expect(Object.keys((await live(ID)).Meta)).toHaveLength(24);
  });

  test('under merge, a turn starts from the job just written, with no read and no plan', async () => {
    const job = await createJob(nomad.api, richJob());
    const env = (mine) => (task(mine).Env = { ...task(mine).Env, NEW: '1' });
    const command = (mine) => (task(mine).Config.command = '/bin/true');
    const changes = [meta('a'), env, command, meta('b'), meta('c')];
    await merging.queued(
      job.ID,
      changes.map((change) => edit(merging.api, job, change)),
    );
    // The first is not stale, so it goes as it came.
    expect(merging.calls(job.ID).join(' ')).toBe('read register read register register register register');
    expect((await live(job.ID)).Version).toBe(5);
    await expectStoredAs(changed(job, ...changes));
  });

  test('under merge, an edit from outside between two turns is kept', async () => {
    const job = await createJob(nomad.api);
    let outside = 0;
    merging.hooks.onRegistered = () => outside < 3 && editJob(nomad.api, job.ID, meta(`outside${outside++}`));
    const replies = await merging.queued(job.ID, edits(merging.api, job, 'abcd'));
    merging.hooks.onRegistered = undefined;
    expect(statuses(replies)).toEqual([200, 200, 200, 200]);
    expect(
      Object.keys((await live(job.ID)).Meta)
        .sort()
        .join(),
    ).toBe('a,b,c,d,outside0,outside1,outside2');
  });

  test('under merge, a token that may not read the job is not handed the one just written', async () => {
    const job = await createJob(nomad.api);
    const headers = tokenHeader(await nomad.tokenFor('namespace "default" { capabilities = ["submit-job"] }'));
    const writes = [...edits(merging.api, job, 'ab'), edit(merging.api, job, meta('c'), { headers })];
    const replies = await merging.queued(job.ID, writes);
    expect(replies.map((reply) => reply.headers['specgate-outcome'])).toEqual(['forwarded', 'merged', 'unknown-base']);
  });
});
