// The records of Nomad's writes, plans and deployments.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { command as specgateCommand } from '../../lab/commands.ts';
import { expectInEachView, expectOneScreen, explainer, timeless } from '../../lab/explain.ts';
import { BROWSER, type HistoryListener, historyListener, openPage, startBrowser } from '../../lab/history.ts';
import {
  api,
  checkedRegister,
  createJob,
  deployed,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  program,
  scaleJob,
  serviceJob,
  startNomad,
  startNomadSidecar,
  startTap,
  tempDir,
  tokenHeader,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { CHANGED, provider } from '../nomad/provider.ts';
import { jobRun, pause, startGateway } from '../releases/nomad/deploying.ts';
import { pipeline } from '../releases/nomad/recording.ts';

const brief = (records) => records.map(({ verb, changed }) => [verb, ...(changed ?? [])].join(' '));

suite('records on Nomad', ['namespace', 'nomad', BROWSER], () => {
  let nomad: Nomad;
  let history: HistoryListener;
  let sidecar: NomadSidecar;
  beforeAll(async () => {
    [nomad, history] = [await startNomad({ acl: true, client: true }), await historyListener()];
    sidecar = await startNomadSidecar(nomad, history.args);

    // It takes 20 s to crash, so it starts while the other tests run.
    const RestartPolicy = { Attempts: 100, Interval: 600e9, Delay: 1e8, Mode: 'delay' };
    const job = serviceJob('crashes', { group: { RestartPolicy } });
    job.TaskGroups[0].Tasks[0].Config = { command: '/bin/sh', args: ['-c', 'echo lost $((6*7)); sleep 20; exit 1'] };
    await createJob(nomad.api, job);
  });
  const clientNamed = async (Name: string, url = sidecar.url) => {
    const { SecretID } = await nomad.api.ok('PUT', '/v1/acl/token', { Name, Type: 'management' });
    return api(url, tokenHeader(SecretID));
  };

  test("each of the CLI's commands has its verb and its own paths, and a sparse file's defaults are none", async () => {
    const name = unique('sparse');
    const file = join(tempDir(), 'job.hcl');
    let count = 0;
    // A register's paths come from Nomad's history, so the next write waits for them.
    const cli = async (...args: string[]) => {
      await sidecar.cli.must(['job', ...args]);
      await history.records({ name }, ++count);
    };
    const run = async (release: string, isChecked = false) => {
      const task = `task "main" {\n driver = "raw_exec"\n config { command = "/bin/true" }\n env { RELEASE = "${release}" }\n }`;
      const service = 'service {\n provider = "nomad"\n }';
      writeFileSync(
        file,
        `job "${name}" {\n type = "batch"\n datacenters = ["nowhere"]\n group "web" {\n ${service}\n ${task}\n }\n}`,
      );
      const check = isChecked ? ['-check-index', String((await sidecar.api.read(jobPath(name))).JobModifyIndex)] : [];
      await cli('run', '-detach', ...check, file);
    };
    await run('1');
    await run('1');
    await run('2');
    await run('3', true);
    await cli('scale', '-detach', name, '2');
    await cli('tag', 'apply', '-name', 'good', name);
    await cli('revert', '-detach', name, '1');
    await cli('stop', '-detach', name);
    await cli('stop', '-detach', '-purge', name);

    const records = await history.records({ name }, count);
    const release = 'TaskGroups.web.Tasks.main.Env.RELEASE';
    expect(brief(records)).toEqual([
      'create',
      'register',
      `register ${release}`,
      `register ${release}`,
      'scale TaskGroups.web.Count',
      'tag',
      `revert TaskGroups.web.Count ${release}`,
      'stop Stop',
      'purge',
    ]);
    expect(records).toMatchObject(records.map(() => ({ namespace: 'default', caller: { token: 'Bootstrap Token' } })));
  });

  test("a refused sparse job's paths leave out the defaults, and what Nomad generated", async () => {
    const file = (release: string) =>
      idleJob('refused', { Meta: { release }, group: { Services: [{ Provider: 'nomad' }] } });
    const { JobModifyIndex, TaskGroups } = await createJob(sidecar.api, file('1'));
    expect(TaskGroups[0].Constraints).toHaveLength(1);
    await scaleJob(nomad.api, 'refused', 2);
    await checkedRegister(sidecar.api, file('2'), JobModifyIndex);
    expect(await history.records({ name: 'refused', outcome: 'conflict' })).toMatchObject([
      { changed: ['Meta.release'], paths: ['TaskGroups.web.Count'] },
    ]);
  });

  test("a token's name is looked up once, and a conflict gives it beside the claim", async () => {
    const own = await historyListener();
    const tap = await startTap(nomad.url);
    const { url } = await startNomadSidecar({ url: tap.host }, own.args);
    const [scaler, deployer] = [await clientNamed('autoscaler', url), await clientNamed('deployer', url)];
    const { ID } = await createJob(nomad.api);
    const job = await deployer.read(jobPath(ID));
    for (const Count of [2, 3, 4])
      await scaler.ok('PUT', jobPath(ID, '/scale'), { Count, Target: { Group: 'web' } }, { 'Specgate-Actor': 'cron' });
    await own.records({ name: ID }, 3);
    expect((await checkedRegister(deployer, job)).text).toMatch(
      /read: TaskGroups.web.Count\) \(by cron with token "autoscaler", \d+ s ago\)$/,
    );
    const records = await own.records({ name: ID }, 4);
    expect(records.map(({ caller }) => caller.token)).toEqual(['autoscaler', 'autoscaler', 'autoscaler', 'deployer']);
    expect(tap.requests.filter(({ url }) => url === '/v1/acl/token/self')).toHaveLength(2);
    const upstream = `server_address="127.0.0.1",server_port="${new URL(nomad.url).port}"`;
    expect((await history.scrape()).text).toMatch(new RegExp(`^http_client_request_duration_count.*${upstream}`, 'm'));
  });

  test('`explain` says which write made the provider refuse an apply', async () => {
    const [terraform, scaler] = [await clientNamed('terraform'), await clientNamed('autoscaler')];
    const job = idleJob();
    const resource = provider(job.ID);
    await resource.apply(terraform, job);
    await resource.plan(terraform, job);
    await scaleJob(scaler, job.ID, 3);
    await history.records({ name: job.ID, verb: 'scale' });
    await expect(resource.apply(terraform, job)).rejects.toThrow(CHANGED);
    const { JobModifyIndex } = await nomad.api.read(jobPath(job.ID));

    const explain = explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: nomad.token });
    const explained = timeless(await explain.text(job.ID, '--admin-listen', history.url));
    expect(explained).toContain(`Terraform the index is ${JobModifyIndex} since version 1 (scale).`);
  });

  test("deployments are bars, and Nomad's own revert is a record", async () => {
    const { ID } = await createJob(sidecar.api, serviceJob());
    await deployed(nomad.api, ID, 0);
    await history.rollout(ID, 'completed');
    await createJob(sidecar.api, serviceJob(ID, { command: '/no/such' }));
    await history.rollout(ID, 'rolled back');
    const command = 'TaskGroups.web.Tasks.main.Config.command';
    expect(brief(await history.records({ name: ID }, 3))).toEqual([
      'create',
      `register ${command}`,
      `auto-rollback ${command}`,
    ]);
  });

  test('after an incident, the log, `explain` and the page each name who changed which field, and when', async () => {
    const [first, second, scaler] = await Promise.all(
      ['ci 411', 'ci 412', 'autoscaler'].map((name) => clientNamed(name)),
    );
    const ID = unique('shop');
    const file = (extra = {}) => serviceJob(ID, { group: { Count: 2, Scaling: { Min: 1, Max: 5 } }, ...extra });
    await createJob(first, serviceJob(ID, { group: { Scaling: { Min: 1, Max: 5 } } }));
    await deployed(nomad.api, ID, 0);
    const { JobModifyIndex } = await second.read(jobPath(ID));
    await scaleJob(scaler, ID, 2);
    await deployed(nomad.api, ID, 1);
    await createJob(first, file({ command: '/no/such' }));
    await deployed(nomad.api, ID, 3);
    const late = serviceJob(ID, { group: { Scaling: { Min: 1, Max: 5 } }, Meta: { release: '412' } });
    expect((await checkedRegister(second, late, JobModifyIndex)).status).toBe(500);
    const [, scale, broken, , refused] = await history.records({ name: ID }, 5);

    const browser = await startBrowser();
    onTestFinished(() => browser.close());
    const explain = explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: nomad.token });
    const [page, explained, alone] = await Promise.all([
      openPage(browser, history.url, { timezoneId: 'UTC' }),
      explain.text(ID, '--admin-listen', history.url),
      explain.text(ID),
    ]);
    const [count, command] = ['TaskGroups.web.Count', 'TaskGroups.web.Tasks.main.Config.command'];
    await expectInEachView({ sidecar, explained, page }, scale, 'autoscaler', count);
    await expectInEachView({ sidecar, explained, page }, broken, 'ci 411', command);
    await expectInEachView({ sidecar, explained, page }, refused, 'ci 412', 'Meta.release');
    const failed =
      /^the edit by token "ci 411" at T \(.*command\) did not roll out, and was rolled back by Nomad at T: .*rolling back to job version 1; task main: Driver Failure/;
    expect(timeless(explained).match(/(?<=PROBLEM ).*/g)).toEqual([
      expect.stringMatching(failed),
      `the edit by token "ci 412" at T (Meta.release) was refused: ${count} had been changed by token "autoscaler" at T`,
    ]);

    // A scale leaves the pipeline's token on the job, and must not be blamed on it.
    expect(timeless(alone).match(/(?<=^ T ).*/gm)).toEqual([
      'v0 create token "ci 411"',
      `v1 scale - ${count} 1 -> 2`,
      `v2 edit token "ci 411" ${command} [did not roll out]`,
      `v3 rollback Nomad ${command} (back to version 1)`,
    ]);
    expect(timeless(alone).match(/(?<=PROBLEM ).*/g)).toEqual([expect.stringMatching(failed)]);
    expect(alone).not.toMatch(/job revert|Terraform/);
  });

  test("`explain` masks a variable's value that a task's error quotes", async () => {
    const job = serviceJob(undefined, { command: '/no/such/${PASSWORD}' });
    job.TaskGroups[0].Tasks[0].Env = { PASSWORD: 'correct-horse' };
    await createJob(nomad.api, job);
    const allocations = async () => JSON.stringify(await nomad.api.read(jobPath(job.ID, '/allocations')));
    await waitFor('the task to fail', async () => /"ClientStatus":"failed"/.test(await allocations()));
    expect(await allocations()).toContain('/no/such/correct-horse');
    const explained = await explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: nomad.token }).text(job.ID);
    expect(explained).toContain('/no/such/***');
    expect(explained).not.toContain('correct-horse');
  });

  test('`explain` offers a revert to the release before, not to the count before, and knows of a purge', async () => {
    const client = await clientNamed('alice');
    const { ID } = await createJob(client, serviceJob(undefined, { Meta: { release: '1' } }));
    await deployed(nomad.api, ID, 0);
    await createJob(client, serviceJob(ID, { Meta: { release: '2' } }));
    await deployed(nomad.api, ID, 1);
    await scaleJob(client, ID, 2);
    const explain = explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: nomad.token });
    const [{ rollback }] = (await explain.json(ID)).objects;
    expect(rollback).toMatchObject({
      command: `nomad job revert ${ID} 0`,
      changed: ['Meta.release', 'TaskGroups.web.Count'],
    });

    await deployed(nomad.api, ID, 2);
    await client.ok('PUT', jobPath(ID, '/revert'), { JobID: ID, JobVersion: 0 });
    expect((await explain.json(ID)).objects[0].rollback.command).toBeUndefined();

    await client.ok('DELETE', jobPath(ID, '?purge=true'));
    await history.records({ name: ID, verb: 'purge' });
    expect(timeless(await explain.text(ID, '--admin-listen', history.url))).toMatch(
      /^job \S+: removed[^]* T remove token "alice"\n$/,
    );
  });

  test('`explain` offers no revert to the count before of a spec that crashes', async () => {
    const broken = join(tempDir(), 'broken');
    const RestartPolicy = { Attempts: 100, Interval: 600e9, Delay: 5e8, Mode: 'delay' };
    const job = serviceJob(undefined, { group: { RestartPolicy } });
    const script = `until test -e ${broken}; do sleep 0.2; done; exit 9`;
    job.TaskGroups[0].Tasks[0].Config = { command: '/bin/sh', args: ['-c', script] };
    await createJob(nomad.api, job);
    await deployed(nomad.api, job.ID, 0);
    await scaleJob(nomad.api, job.ID, 2);
    await deployed(nomad.api, job.ID, 1);
    writeFileSync(broken, '');
    const explain = explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: nomad.token });
    const advice = await waitFor('advice', async () => (await explain.json(job.ID)).next[0]);
    await nomad.api.ok('DELETE', jobPath(job.ID, '?purge=true'));
    expect(advice).toMatch(/^no earlier version is known to work/);
  });

  test("`explain` uses the caller's token and namespace, and names a missing right", async () => {
    await nomad.api.ok('PUT', '/v1/namespace/team', { Name: 'team' });
    const { ID, NomadTokenID } = await createJob(nomad.api, idleJob(undefined, { Namespace: 'team' }));
    const scale = { Count: 3, Target: { Group: 'web' }, Meta: { nomad_policy_id: 'one' } };
    await nomad.api.ok('PUT', jobPath(ID, '/scale?namespace=team'), scale);
    await nomad.api.ok('DELETE', jobPath(ID, '?namespace=team'));
    const reader = await nomad.tokenFor('namespace "team" { capabilities = ["read-job"] }');
    const as = (NOMAD_TOKEN: string, NOMAD_NAMESPACE = '') =>
      explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN, NOMAD_NAMESPACE });
    const [read, denied, elsewhere] = await Promise.all([
      as(reader, 'team').json(`job/${ID}`),
      as(reader).run(ID),
      as(nomad.token).run(ID),
    ]);
    expect(read.objects[0].timeline.map(({ kind, by }) => [kind, by])).toEqual([
      ['create', `token "${NomadTokenID}"`],
      ['scale', 'the Nomad Autoscaler'],
      ['stop', undefined],
    ]);
    expect(read.objects[0].gaps).toEqual([expect.stringContaining('takes a management token')]);
    expect(denied).toMatchObject({ code: 1, stderr: expect.stringContaining('"read-job" in namespace "default"') });
    expect(elsewhere).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`job/${ID} (with NOMAD_NAMESPACE=team)`),
    });
  });

  test('`explain` tells of an undone release by the names that `run` prints', async () => {
    await nomad.api.ok('PUT', '/v1/namespace/shop', { Name: 'shop' });
    const file = join(tempDir(), 'job.json');
    const deploy = (actor: string, script: string, ID = 'web') => {
      const Update = { HealthCheck: 'task_states', MinHealthyTime: script.includes('exit') ? 30e9 : 3e8 };
      const Job = serviceJob(ID, { Namespace: 'shop', group: { Update } });
      Job.TaskGroups[0].Tasks[0].Config = { command: '/bin/sh', args: ['-c', script] };
      writeFileSync(file, JSON.stringify({ Job }));
      const run = [program('nomad'), 'job', 'run', '-detach', '-json', file];
      const env = { NOMAD_ADDR: nomad.url, NOMAD_TOKEN: nomad.token, NOMAD_NAMESPACE: 'shop' };
      return specgateCommand(['run', '--atomic', '--lock', 'store', '--actor', actor, '--', ...run], env);
    };
    expect((await deploy('bob', 'exec sleep 86400')).code).toBe(0);
    expect(await deploy('alice', 'echo no such $((6*7)) >&2; exit 7')).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('job shop/web'),
    });

    const explain = explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: nomad.token });
    const reader = await nomad.tokenFor('namespace "shop" { capabilities = ["read-job"] }');
    const [job, lock, limited] = await Promise.all([
      explain.text('shop/web', '--logs', '10'),
      explain.text('store', '--logs', '10'),
      explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: reader }).text('shop/web', '--logs', '10'),
    ]);
    for (const text of [job, lock]) {
      expectOneScreen(text);
      expect(timeless(text)).toMatch(
        /revision 2 .*failed and was undone\n Failed job shop\/web: .*Exit Code: 7.* \| no such 42\n By alice at T/,
      );
      expect(timeless(text)).toMatch(/Runs now revision 1, deployed by bob at T[^]*healthy: 1 of 1/);
      expect(text).not.toMatch(/job revert|specgate rollback|PROBLEM|Terraform/);
    }
    // This token can read neither the releases nor the logs.
    expect(timeless(limited)).toMatch(/PROBLEM the edit .* did not roll out, and was rolled back .*Exit Code: 7/);
    expect(limited).toContain('read-logs');

    expect((await deploy('carol', 'exit 8', 'new')).code).toBe(3);
    const [added, earlier] = await Promise.all([explain.text('shop/new'), explain.json('shop/web')]);
    expect(timeless(added)).toMatch(/^job shop\/new: revision 3 .*\n Failed .*Exit Code: 8.*\n By carol/);
    expect(earlier.release).toMatchObject({ revision: 2, actor: 'alice', live: 1 });
  }, 120_000);

  test('a release that ends while it is read is shown as deployed', async () => {
    const step = pause();
    const run = pipeline(nomad, 'ending').start([jobRun(serviceJob('ending')), step.line]);
    await step.reached(run);
    // Each reader is held up between its listing and a later call, until the release has ended.
    const waiting = new Set<unknown>();
    const readLate = async (isLate: (url: string, earlier: string[]) => boolean, args: string[]) => {
      const urls: string[] = [];
      const gateway = await startGateway(nomad, async ({ url }) => {
        const isHeld = isLate(url, urls);
        urls.push(url);
        if (!isHeld) return;
        waiting.add(urls);
        await run.exited;
      });
      return specgateCommand([...args, '--json', '--nomad-upstream', gateway.url]);
    };
    const isList = (url: string) => url.startsWith('/v1/vars?');
    const atJournal = (url: string) => url.includes('/journal/');
    const atLocks = (url: string, earlier: string[]) => isList(url) && earlier.some(isList);
    const reading = [atJournal, atLocks].flatMap((isLate) =>
      ['releases', 'explain'].map((name) => readLate(isLate, [name, 'ending'])),
    );
    await waitFor('the readers', () => waiting.size === reading.length);
    await step.resume();
    expect(await run.exited).toBe(0);
    const seen = (await Promise.all(reading)).map(({ stdout, stderr }) => {
      const { releases, live, release: last } = JSON.parse(stdout || '{}');
      return [stderr, (last ?? releases?.[0])?.status, last?.live ?? live];
    });
    expect(seen).toEqual(reading.map(() => ['', 'deployed', 1]));
  });

  test('`explain` notices a job that crashes every 20 s, although its deployment succeeded', async () => {
    await deployed(nomad.api, 'crashes', 0);
    const hasRestarted = async () => {
      const [{ TaskStates }] = await nomad.api.read(jobPath('crashes', '/allocations'));
      return TaskStates.main.Restarts > 0 && TaskStates.main.State === 'running';
    };
    await waitFor('a second run', hasRestarted, 60_000);
    const explain = explainer(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: nomad.token });
    expect(timeless(await explain.text('crashes', '--logs', '1'))).toMatch(
      /: failing now\n PROBLEM failing after the create .*Exit Code: 1.* \| lost 42\n/,
    );
  }, 120_000);

  test("a deployment's routes have their own verbs, under the job's name", async () => {
    const { ID } = await createJob(nomad.api, serviceJob(undefined, { Datacenters: ['nowhere'] }));
    const deployment = await waitFor('a deployment', () => nomad.api.read(jobPath(ID, '/deployment')));
    await sidecar.api.post(`/v1/deployment/promote/${deployment.ID}`, { DeploymentID: deployment.ID, All: true });
    await sidecar.api.post(`/v1/deployment/fail/${deployment.ID}`);
    expect(brief(await history.records({ name: ID }, 2))).toEqual(['promote', 'fail']);
  });
});
