// `run --wait` on each kind of Nomad job, with running tasks.
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { JobEvents } from '../../../../src/clusters/nomad/events.ts';
import { parseEndpoint } from '../../../../src/relay/endpoint.ts';
import { HttpClient } from '../../../../src/relay/http/client.ts';
import { createUpstream } from '../../../../src/relay/upstream.ts';
import {
  createJob,
  defer,
  deployed,
  idleJob,
  jobPath,
  type Nomad,
  scaleJob,
  startNomad,
  tempDir,
  unique,
  waitFor,
} from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { recordingObserver } from '../../../unit/relay/fixture.ts';
import { crashing, deploy, expectEnd, jobRun, release, releasesRunning, running, startDeploy } from './deploying.ts';

const NO_DEPLOYMENT = { Update: { MaxParallel: 0, MinHealthyTime: 5e8 } };
const EXIT_7 = 'task main: Terminated: Exit Code: 7';

suite('run --wait on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  const wait = (...jobs: any[]) => deploy(nomad, ['--wait'], jobs.map(jobRun));
  const ofType = (Type: string, script: string, group = {}) => {
    const other = { Update: undefined, ...(Type.startsWith('sys') && { ReschedulePolicy: undefined }), ...group };
    return running(release(unique(Type), 'one', { Type, group: other }), script);
  };
  const existing = async (job = release(unique('web'), 'one')) => {
    await createJob(nomad.api, job);
    return deployed(nomad.api, job.ID, 0);
  };

  test('ends when every kind of job runs, has completed, or has nothing to run', async () => {
    const service = release(unique('web'), 'one', { group: { Count: 2 } });
    const noUpdateBlock = release(unique('plain'), 'one', { group: { Update: undefined } });
    const noDeployment = release(unique('direct'), 'one', { group: NO_DEPLOYMENT });
    const withHooks = release(unique('hooks'), 'one');
    for (const Hook of ['prestart', 'poststop']) {
      withHooks.TaskGroups[0].Tasks.push({
        Name: Hook,
        Driver: 'raw_exec',
        Config: { command: '/bin/true' },
        Lifecycle: { Hook },
      });
    }
    const system = ofType('system', 'exec sleep 86400');
    const [batch, sysbatch] = [ofType('batch', 'sleep 1'), ofType('sysbatch', 'sleep 1')];
    const zero = release(unique('zero'), 'one', { group: { Count: 0 } });
    const periodic = { ...ofType('batch', 'exit 7'), Periodic: { Spec: '0 0 1 1 *', SpecType: 'cron' } };
    const parameterized = { ...ofType('batch', 'exit 7'), ParameterizedJob: {} };
    const result = await wait(
      noUpdateBlock,
      system,
      service,
      noDeployment,
      withHooks,
      batch,
      sysbatch,
      zero,
      periodic,
      parameterized,
    );

    expectEnd(result, 0, 'the deploy succeeded');
    for (const [{ ID }, detail] of [
      [service, '2 of 2 ready'],
      [noUpdateBlock, '1 of 1 ready'],
      [noDeployment, '1 of 1 ready'],
      [withHooks, '1 of 1 ready'],
      [system, '1 of 1 ready'],
      [batch, '1 of 1 complete'],
      [sysbatch, '1 of 1 complete'],
      [zero, '0 of 0 ready'],
      [periodic, 'registered'],
      [parameterized, 'registered'],
    ]) {
      expect(result.stderr).toContain(`job ${ID}: healthy: ${detail}`);
    }
    expect((await nomad.api.read(jobPath(noUpdateBlock.ID, '/deployment'))).Status).toBe('successful');
    expect(await nomad.api.read(jobPath(noDeployment.ID, '/deployment'))).toBeNull();
    for (const { ID } of [batch, sysbatch]) {
      expect(await nomad.api.read(jobPath(ID, '/allocations'))).toMatchObject([{ ClientStatus: 'complete' }]);
    }
  });

  test("fails with the task's own error for every kind, where the CLI alone exits 0", async () => {
    const { ID } = await existing();
    const reverted = crashing(ID, { AutoRevert: true });
    const missing = release(unique('missing'), 'one', { command: '/nonexistent' });
    const others = [crashing(unique('first')), crashing(unique('direct'), { MaxParallel: 0 })];
    others.push(...['system', 'batch', 'sysbatch'].map((type) => ofType(type, 'exit 7')));
    const result = await wait(reverted, missing, ...others);

    expectEnd(result, 3, 'the deploy failed: a rollout failed');
    expect(result.stderr).toContain(`failed: job ${ID}: rolled back: ${EXIT_7}`);
    expect(result.stderr).toMatch(new RegExp(`failed: job ${missing.ID}: task main: Driver Failure: .*/nonexistent`));
    for (const job of others) expect(result.stderr).toContain(`failed: job ${job.ID}: ${EXIT_7}`);

    // The same file again changes nothing in Nomad, and is still no success.
    const again = await deploy(nomad, ['--atomic', '--lock', 'again', '--wait-timeout', '5s'], [jobRun(others[0])]);
    expectEnd(again, 6, `down before the deploy: job ${others[0].ID}: ${EXIT_7}`);
    expect(again.stderr).not.toContain('undone');
  });

  test('times out on a crash loop and on a job that cannot be placed, and says why', async () => {
    const RestartPolicy = { Attempts: 1000, Delay: 1e8, Interval: 36e11, Mode: 'delay' };
    const loop = running(crashing(unique('loop'), { MaxParallel: 0, group: { RestartPolicy } }), 'sleep 0.3; exit 7');
    const large = release(unique('large'), 'one');
    large.TaskGroups[0].Tasks[0].Resources = { MemoryMB: 900_000 };
    const Constraints = [{ LTarget: '${attr.kernel.name}', Operand: '=', RTarget: 'plan9' }];
    const picky = { ...ofType('system', 'exec sleep 86400'), Constraints };
    const nowhere = { ...ofType('batch', 'true'), Datacenters: ['nowhere'] };
    const jobs = [loop, large, picky, nowhere];
    for (const job of jobs) await createJob(nomad.api, job);
    await waitFor(
      'a restart',
      async () => (await nomad.api.read(jobPath(loop.ID, '/allocations')))[0].TaskStates.main.Restarts,
    );
    const changed = jobs.map((job) => jobRun({ ...job, Priority: 60 }));
    const { code, stderr } = await deploy(nomad, ['--wait', '--wait-timeout', '5s'], changed);
    await nomad.api.ok('DELETE', jobPath(loop.ID));

    expect(code, stderr).toBe(3);
    expect(stderr).toContain(`job ${loop.ID}: timed out: 0 of 1 ready; ${EXIT_7}`);
    expect(stderr).toContain(
      `job ${large.ID}: timed out: 0 of 1 ready; group web cannot be placed: memory is exhausted`,
    );
    expect(stderr).toMatch(new RegExp(`job ${picky.ID}: timed out: 0 of 1 ready; no node runs it.*plan9`));
    expect(stderr).toContain(
      `job ${nowhere.ID}: timed out: 0 of 1 complete; group web cannot be placed: no node is ready`,
    );
  });

  test('follows a no-op, an in-place update, a scale, a revert, a stop and a purge', async () => {
    const [same, inPlace, scaled, reverted, stopped, purged] = await Promise.all(
      [1, 2, 3, 4, 5, 6].map(() => existing()),
    );
    await createJob(nomad.api, release(reverted.ID, 'two'));
    await deployed(nomad.api, reverted.ID, 1);
    const allocations = () => nomad.api.read(jobPath(inPlace.ID, '/allocations'));
    const [before] = await allocations();
    const result = await deploy(
      nomad,
      ['--wait', '--nomad-index', 'authored'],
      [
        jobRun(release(same.ID, 'one')),
        jobRun(release(inPlace.ID, 'one', { Priority: 60 })),
        `"$NOMAD" job scale -detach ${scaled.ID} 3`,
        `"$NOMAD" job revert -detach ${reverted.ID} 0`,
        `"$NOMAD" job stop -detach ${stopped.ID}`,
        `"$NOMAD" job stop -detach -purge ${purged.ID}`,
      ],
    );

    expectEnd(result, 0, `removed: ${purged.ID}`);
    const changed = [inPlace, scaled, reverted].map(({ ID }) => String(ID)).sort();
    for (const line of [`deployed: ${changed.join(', ')}`, `stopped: ${stopped.ID}`, `unchanged: ${same.ID}`])
      expect(result.stderr).toContain(`${line}\n`);
    expect((await nomad.api.read(jobPath(same.ID))).Version).toBe(0);
    expect(await allocations()).toMatchObject([{ ID: before.ID, JobVersion: 1 }]);
    expect(await releasesRunning(nomad, scaled.ID)).toEqual(['one', 'one', 'one']);
    expect(await releasesRunning(nomad, reverted.ID)).toEqual(['one']);
    expect(await releasesRunning(nomad, stopped.ID)).toEqual([]);
  });

  test('follows a register that was acknowledged unsent, because a rival had just made the same change', async () => {
    const { ID, JobModifyIndex } = await createJob(nomad.api, release(unique('web'), 'one', { group: { Count: 0 } }));
    await createJob(nomad.api, crashing(ID));
    const line = jobRun(crashing(ID)).replace('-detach', `-detach -check-index ${JobModifyIndex}`);
    const flags = ['--wait', '--wait-timeout', '3s', '--policy', 'merge'];
    await waitFor('the crash', async () => (await nomad.api.read(jobPath(ID, '/deployment'))).Status === 'failed');
    expectEnd(await deploy(nomad, flags, [line]), 6, `down before the deploy: job ${ID}: ${EXIT_7}`);
  });

  test('sends no register of a job that Nomad could not show afterwards', async () => {
    const id = `${unique('web')}/summary`;
    expectEnd(await wait(release(id, 'one')), 1, 'cannot record the job');
    expect((await nomad.api.read('/v1/jobs')).map(({ ID }) => ID)).not.toContain(id);
  });

  test('the event stream wakes the watch of the job that it mentions, whatever its id', async () => {
    const client = new HttpClient(createUpstream(parseEndpoint(nomad.url, ['http'])), recordingObserver().observer);
    for (const id of [unique('a/b&c'), unique('a:b')]) {
      const [mine, other] = [id, unique('other')].map((each) => ({
        job: { region: '', namespace: 'default', id: each },
        headers: [],
      }));
      const events = new JobEvents(client, () => [mine, other]);
      const woken = new Set();
      for (const address of [mine, other]) defer(events.subscribe(address, () => woken.add(address.job.id)));
      await createJob(nomad.api, idleJob(id));
      await waitFor('an event', () => woken.size > 0);
      expect([...woken]).toEqual([id]);
    }
  });

  test('waits for a batch job whose first allocation fails, if Nomad tries it again', async () => {
    const marker = join(tempDir(), 'tried');
    const ReschedulePolicy = { Attempts: 1, Interval: 864e11, Delay: 5e9, DelayFunction: 'constant', Unlimited: false };
    const job = ofType('batch', `[ -e ${marker} ] || { : >${marker}; exit 7; }`, { ReschedulePolicy });
    expectEnd(await wait(job), 0, `job ${job.ID}: healthy: 1 of 1 complete`);
    expect(await nomad.api.read(jobPath(job.ID, '/allocations'))).toHaveLength(2);
  });

  test('waits for canaries to be promoted, by the command that it prints', async () => {
    const { ID } = await existing();
    const Update = { HealthCheck: 'task_states', MinHealthyTime: 3e8, Canary: 1 };
    const run = startDeploy(nomad, ['--wait'], [jobRun(release(ID, 'two', { group: { Update } }))]);
    await run.says('its canaries are healthy');
    expect((await releasesRunning(nomad, ID)).sort()).toEqual(['one', 'two']);
    const [, command] = /wait for `nomad (.*)`/.exec(run.stderr);
    await nomad.cli.must(command.split(' ').toSpliced(2, 0, '-detach'));
    expectEnd(await run.result(), 0, 'the deploy succeeded');
    expect(await releasesRunning(nomad, ID)).toEqual(['two']);
  });

  test("another's release, stop, purge or pause is a failure, and another's scale is not", async () => {
    const slow = { Update: { HealthCheck: 'task_states', MinHealthyTime: 2e11 } };
    const [replaced, stopped, purged, paused] = [1, 2, 3, 4].map(() => release(unique('web'), 'mine', { group: slow }));
    // It cannot be placed at this count, so it is still being waited for when it is scaled.
    const scaled = release(unique('scaled'), 'mine', {
      Constraints: [{ Operand: 'distinct_hosts' }],
      group: { ...NO_DEPLOYMENT, Count: 2 },
    });
    const jobs = [replaced, stopped, purged, paused, scaled];
    const run = startDeploy(nomad, ['--wait'], jobs.map(jobRun));
    for (const { ID } of jobs) await run.says(`job ${ID}: `);
    await createJob(nomad.api, release(replaced.ID, 'theirs'));
    await nomad.api.ok('DELETE', jobPath(stopped.ID));
    await nomad.api.ok('DELETE', jobPath(purged.ID, '?purge=true'));
    const { ID: DeploymentID } = await waitFor('a deployment', () => nomad.api.read(jobPath(paused.ID, '/deployment')));
    await nomad.api.ok('PUT', `/v1/deployment/pause/${DeploymentID}`, { DeploymentID, Pause: true });
    await scaleJob(nomad.api, scaled.ID, 1);

    const result = await run.result();
    expectEnd(result, 3, `deployed: ${scaled.ID}`);
    expect(result.stderr).toContain(
      `job ${replaced.ID}: replaced: another has registered version 1, which changes TaskGroups.web.`,
    );
    expect(result.stderr).toContain(`job ${stopped.ID}: replaced: another has stopped the job`);
    expect(result.stderr).toContain(`job ${purged.ID}: replaced: another has purged the job`);
    expect(result.stderr).toContain(`job ${paused.ID}: paused: its deployment goes on after \`nomad deployment resume`);
  });
});
