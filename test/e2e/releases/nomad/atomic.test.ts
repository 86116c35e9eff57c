// `run --atomic` on Nomad: what an undo puts back, and what it leaves to others.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  createJob,
  deployed,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  scaleJob,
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
  startDeploy,
  startGateway,
} from './deploying.ts';
import { leftovers } from './recording.ts';
import { provider } from '../../nomad/provider.ts';

const ATOMIC = ['--atomic', '--lock', 'shop'];
/** Such a job is healthy at once, and can be scaled at any time. */
const IDLE = { group: { Count: 0, Update: { MaxParallel: 0, MinHealthyTime: 3e8 } } };

const hcl = (id: string, name: string) => `# release ${name}
job "${id}" {
  group "web" {
    update {
      min_healthy_time = "300ms"
    }
    task "main" {
      driver = "raw_exec"
      logs {
        disabled = true
      }
      env {
        RELEASE = "${name}"
      }
      config {
        command = "/bin/sleep"
        args    = ["86400"]
      }
    }
  }
}
`;

suite('run --atomic on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  const read = (id: string) => nomad.api.read(jobPath(id));
  const stored = async (id: string) => (await read(id)).TaskGroups[0].Tasks[0].Env.RELEASE;
  const idle = async () => (await createJob(nomad.api, release(unique('idle'), 'old', IDLE))).ID;
  const live = async () => {
    const { ID } = await createJob(nomad.api, release(unique('web'), 'old'));
    return (await deployed(nomad.api, ID, 0)).ID;
  };

  test('a release whose last job crashes exits 3, names it, and leaves every job on the previous release', async () => {
    const [web, worker, added] = [unique('web'), await live(), unique('added')];
    await nomad.cli.must(['job', 'run', '-detach', jobFile(hcl(web, 'old'))]);
    await deployed(nomad.api, web, 0);
    const script = [
      `"$NOMAD" job run -detach ${jobFile(hcl(web, 'new'))}`,
      jobRun(release(added, 'new')),
      jobRun(crashing(worker)),
    ];
    const result = await deploy(nomad, ATOMIC, script);

    expectEnd(result, 3, 'the deploy failed: a rollout failed. It was undone');
    expect(result.stderr).toContain(`failed: job ${worker}: task main: Terminated: Exit Code: 7`);
    expect(result.stderr).toContain(`stopped, as the command had created it: ${added}`);
    for (const id of [web, worker]) expect(await releasesRunning(nomad, id)).toEqual(['old']);
    expect((await read(added)).Stop).toBe(true);
    expect(await nomad.api.read(jobPath(web, '/submission?version=2'))).toMatchObject({
      Source: hcl(web, 'old'),
      Format: 'hcl2',
    });
    expect(await leftovers(nomad)).toEqual([]);
  });

  test('does not write a job that Nomad has reverted, unless Nomad went back to a version of the command', async () => {
    const [once, twice] = await Promise.all([live(), live()]);
    const step = pause();
    const bad = (id: string) => jobRun(crashing(id, { AutoRevert: true }));
    const end = pause();
    const run = startDeploy(nomad, ATOMIC, [bad(once), jobRun(release(twice, 'new')), step.line, bad(twice), end.line]);
    await deployed(nomad.api, twice, 1);
    await step.resume();
    await Promise.all([deployed(nomad.api, once, 2), deployed(nomad.api, twice, 3)]);
    expect(await stored(twice)).toBe('new');
    await end.resume();

    expectEnd(await run.result(), 3, `rolled back by the cluster: ${once}`);
    expect((await read(once)).Version).toBe(2);
    for (const id of [once, twice]) expect(await releasesRunning(nomad, id)).toEqual(['old']);
  });

  test('after SIGTERM halfway, puts back what was written and dies of the signal', async () => {
    const [first, stopped, second] = await Promise.all([live(), live(), live()]);
    const halfway = pause();
    const script = [
      jobRun(release(first, 'new')),
      `"$NOMAD" job stop -detach ${stopped}`,
      halfway.line,
      jobRun(release(second, 'new')),
    ];
    const run = startDeploy(nomad, ATOMIC, script);
    await halfway.reached(run);
    await deployed(nomad.api, first, 1);
    run.child.kill('SIGTERM');

    expectEnd(await run.result(), 143, 'it was stopped by SIGTERM. It was undone');
    for (const id of [first, stopped, second]) expect(await releasesRunning(nomad, id)).toEqual(['old']);
    expect((await read(second)).Version).toBe(0);
  });

  test("merges another's edit and keeps another's count, and leaves what it cannot put back", async () => {
    const [merged, collided, scaled, long, purged] = await Promise.all([1, 2, 3, 4, 5].map(idle));
    const { ID: batch } = await createJob(nomad.api, idleJob());
    const adopted = unique('adopted');
    const end = pause();
    const run = startDeploy(nomad, ATOMIC, [
      ...[merged, collided, scaled, adopted].map((id) => jobRun(release(id, 'new', IDLE))),
      jobRun(release(long, 'new', IDLE)),
      jobRun(idleJob(batch, { Meta: { run: 'second' } })),
      `"$NOMAD" job stop -detach -purge ${purged}`,
      end.line,
      'exit 1',
    ]);
    await end.reached(run);
    for (const id of [merged, adopted]) await editJob(nomad.api, id, (job) => (job.Meta = { owner: 'them' }));
    await createJob(nomad.api, release(collided, 'theirs', IDLE));
    await scaleJob(nomad.api, scaled, 2);
    for (let times = 0; times < 7; times++) await scaleJob(nomad.api, long, 0);
    expect((await nomad.api.read(jobPath(long, '/versions'))).Versions.map(({ Version }) => Version)).not.toContain(0);
    await end.resume();

    const result = await run.result();
    expectEnd(result, 4, `put back: ${[merged, scaled, long, purged].map(String).sort().join(', ')}`);
    expect(await Promise.all([merged, scaled, long, purged, collided, adopted].map(stored))).toEqual([
      'old',
      'old',
      'old',
      'old',
      'theirs',
      'new',
    ]);
    expect((await read(merged)).Meta).toEqual({ owner: 'them' });
    expect(JSON.parse((await nomad.api.read(jobPath(merged, '/submission?version=3'))).Source).Meta).toEqual({
      owner: 'them',
    });
    expect(await releasesRunning(nomad, scaled)).toEqual(['old', 'old']);
    expect(await read(batch)).toMatchObject({ Meta: { run: 'second' }, Stop: true });
    expect(result.stderr).toContain(`stopped, as it runs once and could not start: ${batch}`);
    for (const line of [
      `job ${collided}: another has changed TaskGroups.web.Tasks.main.Env.RELEASE since`,
      `job ${adopted}: the command created it, but another has changed it since`,
    ]) {
      expect(result.stderr).toContain(`not put back: ${line}`);
    }
  });

  test("undoes the calls of Terraform's provider under --nomad-index authored, and keeps the autoscaler's count", async () => {
    const autoscaled = (id: string, name: string) =>
      release(id, name, { group: { ...IDLE.group, Scaling: { Min: 0, Max: 5 } } });
    const { ID } = await createJob(nomad.api, autoscaled(unique('web'), 'old'));
    const worker = unique('worker');
    const end = pause();
    const run = startDeploy(nomad, [...ATOMIC, '--nomad-index', 'authored'], ['echo "$NOMAD_ADDR"', end.line]);
    await end.reached(run);
    const through = api(await waitFor('the address', () => run.stdout.trim()));
    const resource = provider(ID);
    await resource.refresh(through);
    await scaleJob(nomad.api, ID, 2);
    await resource.apply(through, autoscaled(ID, 'new'));
    await provider(worker).apply(through, crashing(worker));
    await end.resume();

    expectEnd(await run.result(), 3, `put back: ${ID}`);
    expect(await releasesRunning(nomad, ID)).toEqual(['old', 'old']);
    expect((await read(ID)).TaskGroups[0].Scaling).toMatchObject({ Max: 5, Enabled: true });
    expect((await read(worker)).Stop).toBe(true);
  });

  /** A gateway at which `onRegister` may lose or delay the first register. */
  function gateway(onRegister: (pass: () => Promise<unknown>) => Promise<'lose' | 'answer'>) {
    let registers = 0;
    return startGateway(
      nomad,
      ({ url }, pass) => /^\/v1\/jobs(\?|$)/.test(url) && ++registers === 1 && onRegister(pass),
    );
  }

  test('knows what was stored when a reply is lost, or the command is killed while it waits for one', async () => {
    const [applied, dropped, overtaken, orphaned] = await Promise.all([1, 2, 3, 4].map(idle));
    const through = async (id: string, onRegister: Parameters<typeof gateway>[0], before = '') =>
      deploy(await gateway(onRegister), ['--atomic', '--lock', id], [before + jobRun(release(id, 'new', IDLE))]);
    const pidFile = join(tempDir(), 'pid');
    const results = await Promise.all([
      through(applied, (pass) => pass().then(() => 'lose')),
      through(dropped, async () => 'lose'),
      through(overtaken, () => createJob(nomad.api, release(overtaken, 'theirs', IDLE)).then(() => 'lose')),
      through(
        orphaned,
        async () => {
          const pid = Number(readFileSync(pidFile, 'utf8'));
          process.kill(pid, 'SIGKILL');
          await waitFor('the command to end', () => !existsSync(`/proc/${pid}`));
          return 'answer';
        },
        `echo $$ >${pidFile}; exec `,
      ),
    ]);

    expectEnd(results[0], 1, `put back: ${applied}`);
    expectEnd(
      results[1],
      1,
      /the command ended with 1, and a write was refused\n.*refused: .*\n.*this was revision 1 .*\n$/,
    );
    expectEnd(results[2], 4, `not put back: job ${overtaken}: a reply was lost`);
    expectEnd(results[3], 137, `put back: ${orphaned}`);
    expect(await Promise.all([applied, dropped, overtaken, orphaned].map(stored))).toEqual([
      'old',
      'old',
      'theirs',
      'old',
    ]);
    expect(await Promise.all([applied, dropped, orphaned].map(async (id) => (await read(id)).Version))).toEqual([
      2, 0, 2,
    ]);
  });

  test('follows and undoes more jobs than Nomad allows connections', async () => {
    const ids = await Promise.all(
      Array.from({ length: 4 }, async () => {
        const some = [];
        while (some.length < 30) some.push(await idle());
        return some;
      }),
    ).then((lists) => lists.flat());
    const end = pause();
    // The flag turns off the spreading over loopback addresses, as for a remote agent.
    const run = startDeploy(nomad, [...ATOMIC, '--nomad-max-connections', '100'], ['echo "$NOMAD_ADDR"', end.line]);
    await end.reached(run);
    const through = api(await waitFor('the address', () => run.stdout.trim()));
    for (const id of ids) await through.ok('PUT', '/v1/jobs', { Job: release(id, 'new', IDLE) });
    await through.ok('PUT', '/v1/jobs', { Job: crashing(unique('last')) });
    await end.resume();

    const result = await run.result();
    expectEnd(result, 3, /put back: .* and 108 more/);
    expect(result.stderr).not.toContain('cannot be read');
    for (const id of ids) expect(await stored(id)).toBe('old');
  });
});
