// Migrations on Nomad: neither an undo nor the next deploy stops one, or runs an old one again.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import { createJob, deployed, jobPath, type Nomad, startNomad, tempDir, unique, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import {
  crashing,
  deploy,
  expectEnd,
  jobRun,
  pause,
  release,
  releasesRunning,
  running,
  sideBySide,
  startDeploy,
} from './deploying.ts';

function oneShot(id: string, name: string, script: string, { Type = 'batch', ...extra }: any = {}) {
  const group = { Update: undefined, ...(Type === 'sysbatch' && { ReschedulePolicy: undefined }) };
  return running(release(id, name, { Type, group, ...extra }), script);
}

/** Each release of it logs its beginning, waits for `finish`, and logs its end. */
function migration(extra = {}) {
  const [id, dir] = [unique('migrate'), tempDir()];
  const script = `say() { echo "$RELEASE $1" >>${dir}/log; }; trap 'say killed; exit 1' INT TERM
    say begin; until [ -e ${dir}/$RELEASE ]; do sleep 0.2; done; say commit`;
  const log = () => (existsSync(join(dir, 'log')) ? readFileSync(join(dir, 'log'), 'utf8').trim().split('\n') : []);
  return {
    id,
    log,
    job: (name: string) => oneShot(id, name, script, extra),
    finish: (name: string) => writeFileSync(join(dir, name), ''),
    logs: (line: string) => waitFor(`${id} to log "${line}"`, () => log().includes(line), 90_000),
  };
}

suite('one-shots on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  const read = (id: string) => nomad.api.read(jobPath(id));
  let collected: ReturnType<typeof migration>;

  async function ranOnce(each: ReturnType<typeof migration>) {
    each.finish('v1');
    await createJob(nomad.api, each.job('v1'));
    await waitFor(
      'the first run',
      async () => each.log().includes('v1 commit') && (await read(each.id)).Status === 'dead',
      90_000,
    );
    return each;
  }

  beforeAll(async () => {
    nomad = await startNomad({ client: true });
    collected = await ranOnce(migration());
    await waitFor('the job to be collected', async () => {
      await nomad.api.ok('PUT', '/v1/system/gc');
      return (await nomad.api.get(jobPath(collected.id))).status === 404;
    });
  });

  /** A release of the migration and of a worker that crashes. `lines` start the migration's second run. */
  async function failsBeside(each: ReturnType<typeof migration>, lines: string[], earlier = ['v1 begin', 'v1 commit']) {
    const { ID: worker } = await createJob(nomad.api, release(unique('worker'), 'old'));
    await deployed(nomad.api, worker, 0);
    const begun = pause();
    const run = startDeploy(nomad, ['--atomic', '--lock', each.id], [...lines, begun.line, jobRun(crashing(worker))]);
    await each.logs('v2 begin');
    await begun.resume();
    await run.says('runs once, so it is left to finish');
    // The rest goes back at once, and the lock stays.
    await deployed(nomad.api, worker, 2);
    expectEnd(await deploy(nomad, ['--lock', each.id, '--lock-timeout', '0'], ['true']), 5, each.id);
    each.finish('v2');

    const result = await run.result();
    expectEnd(result, 3, 'It was undone, except for what runs once');
    expect(result.stderr).toMatch(new RegExp(`runs once, so its spec stays: job ${each.id}.*: it completed`));
    expect(each.log()).toEqual([...earlier, 'v2 begin', 'v2 commit']);
    expect(await releasesRunning(nomad, worker)).toEqual(['old']);
  }

  /** `write` is sent while the migration's first run goes on. */
  async function waitsForTheFirstRun(each: ReturnType<typeof migration>, flag: string[], write: string) {
    await createJob(nomad.api, each.job('v1'));
    await each.logs('v1 begin');
    const run = startDeploy(nomad, flag, [write]);
    await run.says('the write to it waits until it has');
    each.finish('v2');
    each.finish('v1');
    expectEnd(await run.result(), 0, '');
  }

  sideBySide({
    async 'an undo lets a batch job finish, and keeps the lock until then'() {
      const each = await ranOnce(migration());
      await failsBeside(each, [jobRun(each.job('v2'))]);
    },
    async 'the same, when Nomad has collected the earlier run'() {
      await failsBeside(collected, [jobRun(collected.job('v2'))]);
    },
    async 'the same for a sysbatch job'() {
      const each = await ranOnce(migration({ Type: 'sysbatch' }));
      await failsBeside(each, [jobRun(each.job('v2'))]);
    },
    async 'the same for a dispatched job, whose parent goes back'() {
      const each = migration({ ParameterizedJob: {} });
      await createJob(nomad.api, each.job('v1'));
      await failsBeside(each, [jobRun(each.job('v2')), `"$NOMAD" job dispatch -detach ${each.id}`], []);
      expect((await read(each.id)).TaskGroups[0].Tasks[0].Env.RELEASE).toBe('v1');
    },
    async "the next deploy's register waits for a running batch job"() {
      const each = migration();
      await waitsForTheFirstRun(each, ['--wait'], jobRun(each.job('v2')));
      expect(each.log()).toEqual(['v1 begin', 'v1 commit', 'v2 begin', 'v2 commit']);
    },
    async 'so does its purge, under a lock alone'() {
      const each = migration();
      await waitsForTheFirstRun(each, ['--lock', each.id], `"$NOMAD" job stop -detach -purge ${each.id}`);
      expect(each.log()).toEqual(['v1 begin', 'v1 commit']);
    },
    async 'a register that changes nothing is not held back, and runs nothing again'() {
      const each = migration();
      await createJob(nomad.api, each.job('v1'));
      await each.logs('v1 begin');
      const run = startDeploy(nomad, ['--wait'], [jobRun(each.job('v1'))]);
      await run.says('0 of 1 complete');
      each.finish('v1');
      expectEnd(await run.result(), 0, 'the deploy succeeded');
      expect(each.log()).toEqual(['v1 begin', 'v1 commit']);
    },
    async 'a new batch job that cannot be placed is stopped, so that it does not run later'() {
      const job = oneShot(unique('nowhere'), 'v1', 'true', { Datacenters: ['nowhere'] });
      const result = await deploy(nomad, ['--atomic', '--lock', job.ID], [jobRun(job), 'exit 1']);
      expectEnd(result, 1, `stopped, as the command had created it: ${job.ID}`);
      expect((await read(job.ID)).Stop).toBe(true);
    },
    async 'a dispatch or a forced launch that fails, or is refused, fails the deploy'() {
      const create = async (extra: object) =>
        (await createJob(nomad.api, oneShot(unique('parent'), 'v1', 'exit 7', extra))).ID;
      const dispatched = await create({ ParameterizedJob: {} });
      const forced = await create({ Periodic: { Spec: '0 0 29 2 *', SpecType: 'cron' } });
      const [failed, refused] = await Promise.all([
        deploy(nomad, ['--wait'], [`"$NOMAD" job dispatch ${dispatched}`, `"$NOMAD" job periodic force ${forced}`]),
        deploy(nomad, ['--wait'], [`"$NOMAD" job dispatch -meta unknown=1 ${dispatched} || true`]),
      ]);
      expectEnd(failed, 3, new RegExp(`failed: job ${dispatched}/dispatch-.*Exit Code: 7`));
      expectEnd(failed, 3, new RegExp(`failed: job ${forced}/periodic-.*Exit Code: 7`));
      expectEnd(refused, 3, new RegExp(`refused: job ${dispatched}: .*unpermitted metadata keys`));
    },
  });
});
