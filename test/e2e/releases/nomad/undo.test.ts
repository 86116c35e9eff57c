// An undo on Nomad keeps the evidence, gets the earlier release serving, and is not thrown by one job or a bad link.
import { copyFileSync, chmodSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  createJob,
  deployed,
  jobPath,
  type Nomad,
  nomadReady,
  startNomad,
  tempDir,
  unique,
  waitFor,
} from '../../../lab/index.ts';
import { documentedPolicy } from '../../../lab/nomad-files.ts';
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
  startGateway,
} from './deploying.ts';

const IDLE = { group: { Count: 0, Update: { MaxParallel: 0 } } };
const atomic = () => ['--atomic', '--lock', unique('lock')];
const isRegister = ({ method, url }: any) => method === 'PUT' && /^\/v1\/jobs(\?|$)/.test(url);

suite('an undo on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true, acl: true });
  });

  const read = (id: string) => nomad.api.read(jobPath(id));
  const stored = async (id: string) => (await read(id)).TaskGroups[0].Tasks[0].Env.RELEASE;
  const idle = async () => (await createJob(nomad.api, release(unique('idle'), 'old', IDLE))).ID as string;
  const live = async (options = {}) => {
    const { ID } = await createJob(nomad.api, release(unique('web'), 'old', options));
    return (await waitFor('a first release', () => deployed(nomad.api, ID, 0), 90_000)).ID as string;
  };
  const asDeployer = async (policy = documentedPolicy()) => ({ url: nomad.url, token: await nomad.tokenFor(policy) });
  const talkative = () => {
    const job = running(
      crashing(unique('new')),
      'echo starting; echo "cannot log in with $PASSWORD" >&2; sleep 1; exit 7',
    );
    Object.assign(job.TaskGroups[0].Tasks[0], { Env: { PASSWORD: 'correct horse' }, LogConfig: undefined });
    return job;
  };

  sideBySide({
    async 'stops a failed first deploy, shows its last lines masked, and leaves its logs for the command that it prints'() {
      const job = talkative();
      const result = await deploy(await asDeployer(), [...atomic(), '--logs', '5'], [jobRun(job)]);
      expectEnd(result, 3, /\| starting\n.*\| cannot log in with \*\*\*\n/);
      expect(result.stderr).not.toContain('correct horse');
      expect((await read(job.ID)).Stop).toBe(true);
      const [, command] = /see: nomad (.*)/.exec(result.stderr);
      expect((await nomad.cli.run(command.split(' '))).stdout).toContain('cannot log in with correct horse');
    },
    async 'does the same without the lines, for a token that may not read logs'() {
      const policy = documentedPolicy().replace(
        /policy\s*=\s*"write"/,
        'capabilities = ["read-job", "submit-job", "list-jobs"]',
      );
      const job = talkative();
      const result = await deploy(await asDeployer(policy), [...atomic(), '--logs', '5'], [jobRun(job)]);
      expectEnd(result, 3, `stopped, as the command had created it: ${job.ID}`);
      expect(result.stderr).not.toContain('cannot log in');
    },
    async 'promotes its own canaries'() {
      const options = { group: { Count: 2, Update: { HealthCheck: 'task_states', MinHealthyTime: 3e8, Canary: 1 } } };
      const id = await live(options);
      const end = pause();
      const run = startDeploy(
        await asDeployer(),
        [...atomic(), '--wait-timeout', '90s'],
        [jobRun(release(id, 'new', options)), end.line, 'exit 1'],
      );
      await end.reached(run);
      await waitFor(
        'a promotion',
        async () => {
          const { ID: DeploymentID } = await nomad.api.read(jobPath(id, '/deployment'));
          return nomad.api.ok('PUT', `/v1/deployment/promote/${DeploymentID}`, { DeploymentID, All: true });
        },
        60_000,
      );
      await deployed(nomad.api, id, 1);
      await end.resume();
      expectEnd(await run.result(), 1, `put back: ${id}`);
      expect(await releasesRunning(nomad, id)).toEqual(['old', 'old']);
    },
    async 'promotes its canary only when that is healthy, and not when an allocation that stayed is'() {
      const Update = { HealthCheck: 'task_states', MinHealthyTime: 3e8, MaxParallel: 1 };
      const old = release(unique('web'), 'old', { group: { Count: 2, Update: { ...Update, Canary: 1 } } });
      const { Tasks } = old.TaskGroups[0];
      const Config = { command: '/bin/sleep', args: ['5'] };
      Tasks.push({ ...Tasks[0], Name: 'warm-up', Config, Lifecycle: { Hook: 'prestart' } });
      const { ID: id } = await createJob(nomad.api, old);
      await waitFor('a first release', () => deployed(nomad.api, id, 0), 90_000);
      // This release replaces one allocation at once, and then waits.
      const halfway = release(id, 'new', { group: { Count: 2, Update: { ...Update, MinHealthyTime: 12e10 } } });
      const end = pause();
      const run = startDeploy(await asDeployer(), atomic(), [jobRun(halfway), end.line, 'exit 1']);
      await end.reached(run);
      await waitFor('a new task', async () => (await releasesRunning(nomad, id)).includes('new'), 60_000);
      await end.resume();
      expectEnd(await run.result(), 1, `put back: ${id}`);
      expect(await releasesRunning(nomad, id)).toEqual(['old', 'old']);
    },
    // Only Nomad Enterprise accepts such a job, so a gateway adds the block to what Nomad shows.
    async 'leaves a multiregion job, and says so'() {
      const id = await idle();
      const gateway = await startGateway(nomad, async (_request, pass) => {
        const reply: any = await pass();
        reply.text = reply.text.replace('"Multiregion":null', '"Multiregion":{"Regions":[{"Name":"global"}]}');
        delete reply.headers['content-length'];
      });
      const result = await deploy(gateway, atomic(), [jobRun(release(id, 'new', IDLE)), 'exit 1']);
      expectEnd(result, 4, `not put back: job ${id}: it is a multiregion job`);
      expect(await stored(id)).toBe('new');
    },
    async 'puts back the others when one job is purged just after its register'() {
      const [other, purged] = [await idle(), await idle()];
      let registers = 0;
      const gateway = await startGateway(nomad, async (request, pass) => {
        if (!isRegister(request) || ++registers !== 2) return;
        const { json }: any = await pass();
        // Nomad 1.11 can crash if a job is purged while its evaluation is being planned.
        await waitFor(
          'the evaluation',
          async () => (await nomad.api.read(`/v1/evaluation/${json.EvalID}`)).Status === 'complete',
        );
        await nomad.api.ok('DELETE', jobPath(purged, '?purge=true'));
      });
      const result = await deploy(
        gateway,
        atomic(),
        [other, purged].map((id) => jobRun(release(id, 'new', IDLE))),
      );
      expectEnd(result, 4, `not put back: job ${purged}: another has purged it`);
      expect(await stored(other)).toBe('old');
    },
    async 'acknowledges a write whose next read fails, and puts back the others while that job cannot be read'() {
      const [other, unreadable] = [await idle(), await idle()];
      let [registers, isMended] = [0, false];
      const gateway = await startGateway(nomad, (request) => {
        if (isRegister(request)) registers++;
        return registers >= 2 && !isMended && request.url.startsWith(jobPath(unreadable, '?')) && 502;
      });
      const run = startDeploy(gateway, atomic(), [
        ...[other, unreadable].map((id) => jobRun(release(id, 'new', IDLE))),
        'exit 9',
      ]);
      await run.until('the other job to go back', async () => (await read(other)).Version === 2, 60_000);
      isMended = true;
      expectEnd(await run.result(), 9, `put back: ${[other, unreadable].sort().join(', ')}`);
      expect(await stored(unreadable)).toBe('old');
    },
    async "says that the state is stale if a provider's write was undone in a script"() {
      const id = await idle();
      // A shell under the provider's name stands in for the provider, and the CLI for its Go client.
      const provider = join(tempDir(), 'terraform-provider-nomad_v2');
      copyFileSync('/bin/sh', provider);
      chmodSync(provider, 0o755);
      const result = await deploy(nomad, atomic(), [
        `${provider} -c '${jobRun(release(id, 'new', IDLE))}; true'`,
        'exit 1',
      ]);
      expectEnd(result, 1, 'terraform apply -refresh-only');
    },
  });

  test('rides out a restart of the server, in the wait and in the undo', async () => {
    const slow = { group: { Update: { HealthCheck: 'task_states', MinHealthyTime: 8e9 } } };
    const [good, bad] = await Promise.all([live(), idle()]);
    const end = pause();
    const waiting = startDeploy(nomad, atomic(), [jobRun(release(good, 'new', slow))]);
    const undoing = startDeploy(nomad, atomic(), [jobRun(release(bad, 'new', IDLE)), end.line, 'exit 9']);
    await Promise.all([waiting.says('0 of 1 ready'), end.reached(undoing)]);
    await nomad.server.kill();
    await end.resume();
    await Promise.all([waiting.says('cannot be read'), undoing.says('cannot reach')]);
    nomad.server.boot();
    await nomadReady(nomad.server);

    expectEnd(await waiting.result(), 0, 'the deploy succeeded');
    expectEnd(await undoing.result(), 9, `put back: ${bad}`);
    expect([await stored(good), await stored(bad)]).toEqual(['new', 'old']);
  }, 120_000);

  test('puts back many jobs over a slow link, with no write running out of time in a queue', async () => {
    const ids: string[] = [];
    while (ids.length < Number(process.env.LAB_JOBS ?? 40)) ids.push(await idle());
    const connections = new Map<unknown, Promise<unknown>>();
    let isSlow = false;
    const gateway = await startGateway(nomad, async ({ socket }, pass) => {
      if (!connections.has(socket)) connections.set(socket, sleep(isSlow ? 1_500 : 0));
      await connections.get(socket);
      if (isSlow) await sleep(300);
      // The lab's client asks Nomad to close each connection.
      delete ((await pass()) as any).headers.connection;
    });
    const end = pause();
    const run = startDeploy(
      gateway,
      [...atomic(), '--write-timeout', '8s'],
      ['echo "$NOMAD_ADDR"', end.line, 'exit 9'],
    );
    await end.reached(run);
    const through = api(await waitFor('the address', () => run.stdout.trim()));
    for (const id of ids) await through.ok('PUT', '/v1/jobs', { Job: release(id, 'new', IDLE) });
    isSlow = true;
    const before = connections.size;
    await end.resume();

    const result = await run.result();
    expectEnd(result, 9, new RegExp(`put back: .* and ${ids.length - 12} more`));
    expect(result.stderr).not.toMatch(/not sent|in time/);
    expect(connections.size - before).toBeLessThan(100);
    for (const id of ids) expect(await stored(id)).toBe('old');
  }, 600_000);
});
