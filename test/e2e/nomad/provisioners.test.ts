// `specgate run -- terraform apply` with no flag. No registry here has the Nomad provider, so provider.ts makes its calls
// while a stand-in for the command runs.
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  type Api,
  api,
  checkedRegister,
  createJob,
  deployed,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  scaleJob,
  startNomad,
  startNomadSidecar,
  startScriptedUpstream,
  tempDir,
  unique,
} from '../../lab/index.ts';
import { jobFile } from '../../lab/nomad-files.ts';
import { suite } from '../../lab/suite.ts';
import { expectEnd, pause, release, startGateway, startSpecgate } from '../releases/nomad/deploying.ts';
import { CHANGED, provider } from './provider.ts';

const GO_CLIENT = { 'User-Agent': 'Go-http-client/1.1' };

/** A shell under another name. */
function shellNamed(name: string) {
  const file = join(tempDir(), name);
  copyFileSync('/bin/sh', file);
  return file;
}

suite('the Nomad provider under `run`', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  /** Makes `calls` through a `run` of `command`, which is a shell, and then lets that end with `code`. */
  async function during(
    calls: (through: Api) => Promise<unknown>,
    { command = [shellNamed('terraform'), '-c'], flags = [], code = 0, url = nomad.url } = {},
  ) {
    const end = pause();
    const script = `echo "$NOMAD_ADDR"; ${end.line}; exit ${code}`;
    const run = startSpecgate({ url }, ['run', ...flags, '--', ...command, script], {
      SPECGATE_NOMAD_INDEX: undefined,
    });
    await end.reached(run);
    await run.says('\n');
    try {
      await calls(api(run.stdout.trim(), GO_CLIENT));
    } finally {
      await end.resume();
      await run.exited;
    }
    return run.result();
  }

  /** An autoscaled job that was applied directly with a count of 2, and has been scaled to 7 since. */
  async function autoscaled(options = {}) {
    const id = unique('job');
    const file = (Count: number, n = '0') =>
      idleJob(id, { Meta: { n }, group: { Count, Scaling: { Min: 1, Max: 50 } } });
    const terraform = provider(id, options);
    await terraform.apply(nomad.api, file(2));
    await scaleJob(nomad.api, id, 7);
    return { id, file, terraform };
  }
  const countOf = async (id: string) => (await nomad.api.read(jobPath(id))).TaskGroups[0].Count;

  test.each(['terraform', 'tofu', 'terragrunt', 'pulumi'])('%s applies after a scale', async (name) => {
    const { id, file, terraform } = await autoscaled();
    await expect(terraform.plan(nomad.api, file(2, '1'))).rejects.toThrow(CHANGED);
    const run = await during((through) => terraform.apply(through, file(2, '1')), {
      command: [shellNamed(name), '-c'],
    });
    expectEnd(run, 0, `kept the live count of 7 for group web of job default/${id}, because the file has not changed`);
    expect(await countOf(id)).toBe(7);
  });

  test('in a script the provider gets the authored index, and any other client the live one', async () => {
    const { file, terraform } = await autoscaled();
    const plan = (through: Api) => terraform.plan(through, file(2, '1'));
    const refused = (through: Api) => expect(plan(through)).rejects.toThrow(CHANGED);
    const plugin = ['sh', '-c', '"$0" -c "$1"; exit', shellNamed('terraform-provider-nomad_v2.5.0_x5')];
    await during(plan, { command: plugin });
    await during(refused, { command: ['sh', '-c'] });
    await during(refused, { flags: ['--nomad-index', 'live'] });
  });

  test.each([
    ['with a source', true],
    ['without one, as before 2.0', false],
  ])('a changed count is applied once, and then left to the autoscaler: %s', async (_name, hasSource) => {
    const { id, file, terraform } = await autoscaled({ hasSource });
    const raised = await during((through) => terraform.apply(through, file(3)));
    expectEnd(
      raised,
      0,
      `set the count of group web of job default/${id} from 7 to 3, because the file has changed it`,
    );
    expect(await countOf(id)).toBe(3);
    for (const n of ['1', '2']) {
      for (let count = 4; count < 12; count++) await scaleJob(nomad.api, id, count);
      expectEnd(await during((through) => terraform.apply(through, file(3, n))), 0, 'kept the live count of 11');
      expect(await countOf(id)).toBe(11);
    }
    await during((through) => terraform.apply(through, file(2, '2')));
    expect(await countOf(id)).toBe(2);
  });

  test('a count that comes from a variable is told apart, in HCL that reads a file', async () => {
    const id = unique('job');
    const template = join(tempDir(), 'conf.tpl');
    writeFileSync(template, 'a');
    const file = jobFile(`variable "count" {\n type = number\n }\n variable "zones" {\n type = list(string)\n }
      variable "note" {}
      job "${id}" {
        type = "batch"\n datacenters = var.zones\n meta {\n note = var.note\n }
        group "web" {
          count = var.count
          scaling {\n min = 1\n max = 50\n }
          task "main" {
            driver = "raw_exec"
            config {\n command = "/bin/true"\n }
            template {\n data = file("${template}")\n destination = "local/conf"\n }
          }
        }
      }`);
    const { cli } = await startNomadSidecar(nomad, ['--nomad-index', 'authored']);
    const run = async (via: typeof cli, count: number, note: string) => {
      const variables = [`count=${count}`, 'zones=["nowhere"]', `note=say "${note}"`].flatMap((each) => ['-var', each]);
      await via.must(['job', 'run', '-detach', ...variables, file]);
      return countOf(id);
    };
    await run(nomad.cli, 2, 'a');
    for (let count = 3; count < 12; count++) await scaleJob(nomad.api, id, count);
    expect([await run(cli, 2, 'b'), await run(cli, 2, 'c'), await run(cli, 4, 'c')]).toEqual([11, 11, 4]);
  });

  test("an apply that changes only a count is an edit, which another's older file does not overwrite", async () => {
    const { id, file, terraform } = await autoscaled();
    const other = Object.assign(provider(id), { index: terraform.index });
    await during(async (through) => {
      await other.plan(through, file(2, 'other'));
      await terraform.apply(through, file(3));
      await expect(other.register(through, file(2, 'other'))).rejects.toThrow('read: TaskGroups.web.Count');
      await expect(other.plan(through, file(2, 'other'))).rejects.toThrow(CHANGED);
    });
    expect(await countOf(id)).toBe(3);
  });

  test('a job that is posted back changes a count only if its caller did', async () => {
    const { id } = await autoscaled();
    await during(async (through) => {
      for (const [edit, expected] of [
        [{}, 9],
        [{ Count: 4 }, 4],
      ] as const) {
        await scaleJob(nomad.api, id, 8);
        const job = await through.read(jobPath(id));
        await scaleJob(nomad.api, id, 9);
        Object.assign(job.TaskGroups[0], edit);
        expect((await checkedRegister(through, { ...job, Meta: { n: String(expected) } })).status).toBe(200);
        expect(await countOf(id)).toBe(expected);
      }
    });
  });

  test("a job that was read between two scales merges with another's new count", async () => {
    const { id, file, terraform } = await autoscaled();
    await during(async (through) => {
      const job = await through.read(jobPath(id));
      await scaleJob(nomad.api, id, 8);
      await terraform.apply(through, file(3));
      const merged = await checkedRegister(through, { ...job, Priority: 70 }, undefined, {
        'Specgate-Policy': 'merge',
      });
      expect(merged.status, merged.text).toBe(200);
    });
    expect(await nomad.api.read(jobPath(id))).toMatchObject({ Priority: 70, TaskGroups: [{ Count: 3 }] });
  });

  test('with no earlier file and no history, the live count stays and `run` says that it cannot tell', async () => {
    const { id, file, terraform } = await autoscaled({ hasSource: false });
    for (let count = 4; count < 12; count++) await scaleJob(nomad.api, id, count);
    const run = await during((through) => terraform.refresh(through).then(() => terraform.apply(through, file(3))));
    expectEnd(run, 0, /kept the live count of 11 .* no earlier file .* nomad job scale/);
  });

  test('a register is not sent while the earlier file cannot be read', async () => {
    const { id, file } = await autoscaled();
    const { host } = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      if (url.includes('/submission')) return response.writeHead(500).end('No cluster leader');
      const reply = await nomad.api.send(method, url, body || undefined, headers);
      response.writeHead(reply.status).end(reply.text);
    });
    const sidecar = await startNomadSidecar({ url: host }, ['--nomad-index', 'authored']);
    expect((await sidecar.api.send('PUT', jobPath(id, '/plan'), { Job: file(3) })).status).toBe(200);
    const { status, text } = await sidecar.api.post('/v1/jobs', { Job: file(3) });
    expect([status, text, await countOf(id)]).toEqual([503, expect.stringContaining('cannot keep the live counts'), 7]);
  });

  test('behind a `serve` that also shows the authored index, counts are judged once', async () => {
    const { id, file, terraform } = await autoscaled({ hasSource: false });
    const { url } = await startNomadSidecar(nomad, ['--nomad-index', 'authored']);
    for (const [count, n, expected] of [
      [2, '1', 7],
      [2, '2', 7],
      [3, '2', 3],
    ] as const) {
      await during((through) => terraform.apply(through, file(count, n)), { url });
      expect(await countOf(id)).toBe(expected);
    }
  });

  test('an apply passes after an auto-revert', async () => {
    const id = unique('service');
    const terraform = provider(id);
    await terraform.apply(nomad.api, release(id, 'one'));
    await deployed(nomad.api, id, 0);
    await terraform.apply(nomad.api, release(id, 'bad', { command: '/nonexistent' }));
    await deployed(nomad.api, id, 2);
    await expect(terraform.plan(nomad.api, release(id, 'fix'))).rejects.toThrow(CHANGED);
    await during((through) => terraform.apply(through, release(id, 'fix')));
    expect((await nomad.api.read(jobPath(id))).TaskGroups[0].Tasks[0].Env).toEqual({ RELEASE: 'fix' });
  });

  test("a file whose text differs at each parse still meets its plan's index", async () => {
    const { id, file, terraform } = await autoscaled();
    await during(async (through) => {
      await terraform.plan(through, file(2, 'uuid 1'));
      await editJob(nomad.api, id, (job) => (job.Priority = 70));
      await expect(terraform.register(through, file(2, 'uuid 2'))).rejects.toThrow('read: Priority');
    });
  });

  test("an apply whose plan got no answer does not overwrite another's edit, and an invalid job gets Nomad's error", async () => {
    const { id, file, terraform } = await autoscaled();
    await editJob(nomad.api, id, (job) => (job.Priority = 70));
    const faults = ['lose', 503];
    const { url } = await startGateway(nomad, (request) => request.url.includes('/plan') && faults[0]);
    await during(
      async (through) => {
        for (; faults.length > 0; faults.shift())
          await expect(terraform.apply(through, file(7, '1'))).rejects.toThrow(/503 .*did not answer this job's plan/);
        await expect(terraform.apply(through, { ...file(7), Priority: -1 })).rejects.toThrow(/priority must be/);
      },
      { url },
    );
    expect((await nomad.api.read(jobPath(id))).Priority).toBe(70);
  });

  test.each([
    ['as the command', () => [shellNamed('terraform'), '-c']],
    ['in a script', () => ['sh', '-c', '"$0" -c "$1"; exit', shellNamed('terraform-provider-nomad')]],
  ])("after specgate's undo `run` says what the state names, and the next apply passes: %s", async (_name, command) => {
    const { ID } = await createJob(nomad.api, idleJob(undefined, { ParameterizedJob: {} }));
    const file = (n: string) => idleJob(ID, { ParameterizedJob: {}, Meta: { n } });
    const terraform = provider(ID);
    await terraform.apply(nomad.api, file('good'));
    const failing = { command: command(), flags: ['--atomic', '--lock', ID], code: 9 };
    expectEnd(
      await during((through) => terraform.apply(through, file('bad')), failing),
      9,
      /state .*failed release.*refresh/s,
    );
    expect((await nomad.api.read(jobPath(ID))).Meta).toEqual({ n: 'good' });
    await expect(terraform.plan(nomad.api, file('fix'))).rejects.toThrow(CHANGED);
    await during((through) => terraform.apply(through, file('fix')));
    expect((await nomad.api.read(jobPath(ID))).Meta).toEqual({ n: 'fix' });
  });
});
