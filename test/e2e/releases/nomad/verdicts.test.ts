// What a whole script's exit code says on Nomad: no 0 for a broken release, and no undo of a good one.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import {
  createJob,
  deployed,
  jobPath,
  type Nomad,
  program,
  startNomad,
  tempDir,
  unique,
  waitFor,
} from '../../../lab/index.ts';
import { jobFile } from '../../../lab/nomad-files.ts';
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
  startSpecgate,
} from './deploying.ts';

const DEFAULTS = { group: { Update: undefined, RestartPolicy: undefined, ReschedulePolicy: undefined } };
const restartsAfter = (seconds: number) => ({ Attempts: 1000, Delay: seconds * 1e9, Interval: 36e12, Mode: 'delay' });
const atomic = () => ['--atomic', '--lock', unique('lock')];

suite('the verdict on a Nomad deploy', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  const live = async (job = release(unique('web'), 'old')) => {
    await createJob(nomad.api, job);
    await waitFor('a first release', () => deployed(nomad.api, job.ID, 0), 90_000);
    return job.ID as string;
  };
  const statusOf = async (id: string, version: number) =>
    (await nomad.api.read(jobPath(id, '/deployments'))).find(({ JobVersion }) => JobVersion === version).Status;
  /** It crashes every second, and Nomad goes on restarting it until its deadline. */
  const looping = (id: string) => running(crashing(id, { group: { RestartPolicy: restartsAfter(1) } }), 'exit 7');

  sideBySide({
    async 'with default settings, a crash after 9 s is undone long before Nomad would give up'() {
      const id = await live(release(unique('web'), 'old', DEFAULTS));
      const file = jobFile(
        JSON.stringify({ Job: running(release(id, 'bad', DEFAULTS), 'sleep 9; exit 7') }),
        'job.json',
      );
      const result = await startSpecgate(nomad, [
        'run',
        ...atomic(),
        '--',
        program('nomad'),
        'job',
        'run',
        '-json',
        file,
      ]).result();
      expectEnd(result, 3, /Exit Code: 7 \(allocation \w{8} on node client\)\n.*see: nomad alloc logs/);
      expect(result.stdout).not.toContain('Monitoring');
      expect(await statusOf(id, 1)).toBe('cancelled');
      expect(await releasesRunning(nomad, id)).toEqual(['old']);
    },
    async "in a script, the CLI's own wait for a failed rollout is ended"() {
      const id = await live();
      const result = await deploy(nomad, atomic(), [jobRun(looping(id)).replace(' -detach', '')]);
      expectEnd(result, 1, new RegExp(`Error fetching deployment.*job ${id}: failed: .*Exit Code: 7`));
      expect(result.stderr).toContain(`put back: ${id}`);
      expect(await statusOf(id, 1)).toBe('cancelled');
    },
    async "another program's wait is not, even if it sends the same request"() {
      const id = await live();
      const program = jobFile(
        `const get = (path) => fetch(process.env.NOMAD_ADDR + path, { headers: { 'User-Agent': 'Go-http-client/1.1' } });
        let deployment;
        while (deployment?.Status !== 'failed') deployment = await (await get('/v1/job/${id}/deployment')).json();
        const reply = await get('/v1/deployment/' + deployment.ID + '?stale=&index=99999999&wait=8s');
        console.log('answered', reply.status);`,
        'waiter.mjs',
      );
      const result = await deploy(nomad, ['--wait'], [jobRun(crashing(id)), `${process.execPath} ${program}`]);
      expectEnd(result, 3, `failed: job ${id}`);
      expect(result.stdout).toContain('answered 200');
    },
    async 'a job that was healthy fails the deploy if it crashes while a slower one is awaited'() {
      const [quick, dir] = [await live(), tempDir()];
      const Update = { HealthCheck: 'task_states', MinHealthyTime: 2e11 };
      const slow = release(unique('slow'), 'new', { group: { Update } });
      const fragile = running(release(quick, 'new'), `until [ -e ${dir}/crash ]; do sleep 0.2; done; exit 7`);
      const run = startDeploy(nomad, atomic(), [jobRun(fragile), jobRun(slow)]);
      await run.says(`job ${quick}: healthy`);
      writeFileSync(join(dir, 'crash'), '');
      await run.says('undoing the deploy');
      expectEnd(await run.result(), 3, new RegExp(`failed: job ${quick}: .*Exit Code: 7`));
      expect(await releasesRunning(nomad, quick)).toEqual(['old']);
    },
    async 'a variable that breaks an unchanged job just afterwards fails the deploy'() {
      const job = running(release(unique('web'), 'old'), '[ "$MODE" = good ] || exit 7; exec sleep 86400');
      const path = `nomad/jobs/${job.ID}`;
      const EmbeddedTmpl = `MODE={{ with nomadVar "${path}" }}{{ .mode }}{{ end }}`;
      job.TaskGroups[0].Tasks[0].Templates = [{ DestPath: 'local/env', Envvars: true, EmbeddedTmpl }];
      await nomad.api.ok('PUT', `/v1/var/${path}`, { Items: { mode: 'good' } });
      await live(job);
      const result = await deploy(nomad, ['--wait'], [`"$NOMAD" var put -force ${path} mode=bad`, jobRun(job)]);
      expectEnd(result, 3, new RegExp(`failed: job ${job.ID}: .*Exit Code: 7`));
    },
    async 'the undo of a variable ends only when the unchanged job that it broke runs again'() {
      const job = running(release(unique('web'), 'old'), '[ "$MODE" = good ] || exit 7; exec sleep 86400');
      const path = `nomad/jobs/${job.ID}`;
      const EmbeddedTmpl = `MODE={{ with nomadVar "${path}" }}{{ .mode }}{{ end }}`;
      job.TaskGroups[0].Tasks[0].Templates = [{ DestPath: 'local/env', Envvars: true, EmbeddedTmpl }];
      job.TaskGroups[0].RestartPolicy = { Attempts: 1000, Interval: 3600e9, Delay: 3e9, Mode: 'delay' };
      await nomad.api.ok('PUT', `/v1/var/${path}`, { Items: { mode: 'good' } });
      await live(job);
      const script = [`"$NOMAD" var put -force ${path} mode=bad`, jobRun(job)];
      const result = await deploy(nomad, atomic(), script);
      expectEnd(result, 3, `put back: ${path}`);
      expect(result.stderr.split('undoing the deploy')[1]).toContain(`job ${job.ID}: healthy`);
      expect(await releasesRunning(nomad, job.ID)).toEqual(['old']);
    },
    async 'a refused job fails a script that goes on, unless a later write of it is accepted'() {
      const [web, broken, checked, retried] = [await live(), unique('broken'), unique('checked'), unique('retried')];
      const invalid = (id: string) => release(id, 'new', { Priority: 4000 });
      const idle = release(retried, 'new', { group: { Count: 0 } });
      const validate = jobRun(invalid(checked)).replace('run -detach', 'validate');
      const [refused, mended] = await Promise.all([
        deploy(nomad, atomic(), ['set +e', jobRun(invalid(broken)), validate, jobRun(release(web, 'new'))]),
        deploy(nomad, atomic(), [
          `${jobRun(invalid(retried))} || ${jobRun(idle)}`,
          `"$NOMAD" job stop ${unique('absent')} || true`,
        ]),
      ]);
      for (const id of [broken, checked]) expectEnd(refused, 3, new RegExp(`refused: job ${id}: .*priority`));
      expect(await releasesRunning(nomad, web)).toEqual(['old']);
      expectEnd(mended, 0, `deployed: ${retried}`);
    },
    async 'an app may exit for longer than a crash loop lasts, until its new database is up'() {
      const [ready, tries] = [join(tempDir(), 'ready'), join(tempDir(), 'tries')];
      const database = running(
        release(unique('db'), 'new'),
        `until [ -e ${tries} ]; do sleep 0.2; done; sleep 38; : >${ready}; exec sleep 86400`,
      );
      const group = { RestartPolicy: restartsAfter(2), Update: { MinHealthyTime: 5e9 } };
      const app = running(
        release(unique('app'), 'new', { group }),
        `: >${tries}; [ -e ${ready} ] || exit 1; exec sleep 86400`,
      );
      expectEnd(await deploy(nomad, atomic(), [jobRun(database), jobRun(app)]), 0, 'the deploy succeeded');
      expect(existsSync(ready)).toBe(true);
    },
    async 'a hotfix stays beside a job that was down before, and exits 6'() {
      const [web, down] = [await live(), crashing(unique('down'))];
      await createJob(nomad.api, down);
      await waitFor('the crash', async () => (await statusOf(down.ID, 0)) === 'failed', 90_000);
      const result = await deploy(nomad, atomic(), [jobRun(down), jobRun(release(web, 'new'))]);
      expectEnd(result, 6, `down before the deploy: job ${down.ID}`);
      expect(await releasesRunning(nomad, web)).toEqual(['new']);
    },
    async 'an unchanged job that the deploy brings down is no bystander'() {
      const dir = tempDir();
      const job = running(release(unique('web'), 'old'), `until [ -e ${dir}/crash ]; do sleep 0.2; done; exit 7`);
      await live(job);
      const crashed = pause();
      const run = startDeploy(nomad, ['--wait'], [`: >${dir}/crash`, crashed.line, jobRun(job)]);
      await waitFor('the crash', async () => (await releasesRunning(nomad, job.ID)).length === 0, 90_000);
      await crashed.resume();
      expectEnd(await run.result(), 3, `failed: job ${job.ID}`);
    },
  });
});
