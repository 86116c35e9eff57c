// Random pairs of edits to one job file, each run by the real CLI from the same index. The merged job must be the one
// that a file with both edits gives. PAIRS=all tries every pair, through Nomad's own parser, for when the tables change.
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import {
  checkedRegister,
  jobPath,
  type Nomad,
  type NomadSidecar,
  startNomad,
  startNomadSidecar,
  unique,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { jobFile } from '../../lab/nomad-files.ts';

const BASE = `job "NAME" {
  meta {
    team = "a"
    #meta
  }
  constraint {
    attribute = "\${attr.kernel.name}"
    value = "linux"
  }
  update {
    min_healthy_time = "3s"
    #update
  }
  #job
  group "web" {
    #count
    scaling {
      min = 1
      max = 9
    }
    network {
      port "http" {}
    }
    service {
      name = "\${JOB}-web"
      provider = "nomad"
      port = "http"
      #service
    }
    restart {
      delay = "20s"
      #restart
    }
    #group
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/one"
        #config
      }
      env {
        KEEP = "1"
        DROP = "1"
        #env
      }
      resources {
        #resources
      }
      template {
        destination = "local/a"
        data = "a"
      }
      #task
    }
  }
  OLD
}`;

const task = (name: string) => `task "${name}" {\n driver = "raw_exec"\n config { command = "/bin/true" }\n}`;
const OLD = `group "old" {\n service { provider = "nomad" }\n ${task('t')}\n}`;
const add = (at: string, text: string) => (file: string) => file.replace(`#${at}\n`, () => `${text}\n#${at}\n`);
const swap = (from: string, to: string) => (file: string) => file.replace(from, to);

const EDITS = {
  meta: add('meta', 'tier = "1"'),
  team: swap('team = "a"', 'team = "b"'),
  priority: add('job', 'priority = 70'),
  datacenters: add('job', 'datacenters = ["dc1"]'),
  kernel: swap('"linux"', '"darwin"'),
  jobConstraint: add('job', 'constraint {\n attribute = "${meta.a}"\n value = "1"\n}'),
  parallel: add('update', 'max_parallel = 3'),
  canary: add('update', 'canary = 1'),
  migrate: add('job', 'migrate { max_parallel = 2 }'),
  count: add('count', 'count = 4'),
  max: swap('max = 9', 'max = 12'),
  port: swap('port "http" {}', 'port "http" {}\n port "admin" {}'),
  check: add('service', 'check {\n type = "tcp"\n interval = "5s"\n timeout = "1s"\n}'),
  service: add('group', 'service {\n name = "more"\n provider = "nomad"\n}'),
  groupConstraint: add('group', 'constraint {\n attribute = "${meta.b}"\n value = "1"\n}'),
  attempts: add('restart', 'attempts = 0'),
  disk: add('group', 'ephemeral_disk { size = 500 }'),
  sidecarTask: add('group', task('side')),
  command: swap('/bin/one', '/bin/two'),
  args: add('config', 'args = ["-v"]'),
  env: add('env', 'NEW = ""'),
  dropEnv: swap('DROP = "1"', ''),
  cpu: add('resources', 'cpu = 250'),
  memory: add('resources', 'memory = 64'),
  template: swap('data = "a"', 'data = "b"'),
  newTemplate: add('task', 'template {\n destination = "local/b"\n data = "b"\n change_mode = "noop"\n}'),
  killTimeout: add('task', 'kill_timeout = "9s"'),
  signal: add('task', 'kill_signal = "SIGUSR1"'),
  logs: add('task', 'logs { max_files = 2 }'),
  taskRestart: add('task', 'restart { mode = "delay" }'),
  newGroup: add('job', `group "new" {\n ${task('t')}\n}`),
  dropGroup: swap('OLD', ''),
};
type Name = keyof typeof EDITS;
const NAMES = Object.keys(EDITS) as Name[];

/** In this order, what one adds or removes the other changes by inheritance. Every other pair must merge. */
const COLLIDING = [
  ...['parallel', 'canary', 'migrate'].flatMap((policy) =>
    ['dropGroup', 'newGroup'].flatMap((group) => [
      [policy, group],
      [group, policy],
    ]),
  ),
  ['sidecarTask', 'attempts'],
];

/** A stored job less its name, its indexes and the order of its named lists. */
function essence(job: any) {
  const noise = /^(CreateIndex|ModifyIndex|JobModifyIndex|Version|SubmitTime|Status|ID)$/;
  const key = (each) => each.Name ?? each.DestPath ?? each.LTarget ?? '';
  return JSON.parse(JSON.stringify(job).replaceAll(job.ID, 'NAME'), (name, value) => {
    if (noise.test(name)) return undefined;
    return Array.isArray(value) ? value.toSorted((a, b) => key(a).localeCompare(key(b))) : value;
  });
}

suite('two edits of a job file from one base', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  beforeAll(async () => {
    nomad = await startNomad();
    sidecar = await startNomadSidecar(nomad, ['--policy', 'merge']);
  });

  const text = (id: string, ...names: Name[]) =>
    names
      .reduce((file, name) => EDITS[name](file), BASE)
      .replace('NAME', id)
      .replace('OLD', OLD);
  const parsed = (JobHCL: string) => nomad.api.ok('POST', '/v1/jobs/parse', { JobHCL });
  const store = async (file: string) => nomad.api.ok('PUT', '/v1/jobs', { Job: await parsed(file) });
  const byCli = async (file: string, index: number) =>
    (await sidecar.cli.run(['job', 'run', '-detach', '-check-index', String(index), jobFile(file)])).stderr;
  const byApi = async (file: string, index: number) => {
    const reply = await checkedRegister(sidecar.api, await parsed(file), index);
    return reply.status === 200 ? '' : reply.text;
  };

  async function expectInTurn([first, second]: Name[], run: typeof byCli) {
    const [id, twin] = [unique('pair'), unique('twin')];
    const { JobModifyIndex } = await store(text(id));
    expect(await run(text(id, first), JobModifyIndex)).toBe('');
    const refusal = await run(text(id, second), JobModifyIndex);
    const collides = COLLIDING.some(([a, b]) => a === first && b === second);
    const pair = `${first} then ${second}`;
    expect.soft(refusal, pair).toMatch(collides ? /^Enforcing job modify index .*specgate: changed/ : /^$/);
    await store(text(twin, ...new Set(refusal ? [first] : [first, second])));
    const [merged, inTurn] = await Promise.all([id, twin].map((name) => nomad.api.read(jobPath(name))));
    expect.soft(essence(merged), pair).toEqual(essence(inTurn));
  }

  const pairs = (numRuns: number, seed: number) =>
    fc.sample(fc.shuffledSubarray(NAMES, { minLength: 2, maxLength: 2 }), { numRuns, seed, unbiased: true });

  test('equal one file with both, from the CLI', async () => {
    for (const pair of pairs(6, 4)) await expectInTurn(pair, byCli);
  });

  const all = process.env.PAIRS === 'all';
  test('equal one file with both, from the API', { timeout: all ? 900_000 : undefined }, async () => {
    const every = NAMES.flatMap((first) => NAMES.map((second) => [first, second]));
    for (const pair of all ? every : pairs(30, 5)) await expectInTurn(pair, byApi);
  });

  test('conflict when one drops a group that inherits what the other changed', () =>
    expectInTurn(['canary', 'dropGroup'], byApi));

  test.each<Name>(['groupConstraint', 'check', 'signal'])('merge when %s adds to implied constraints', (first) =>
    expectInTurn([first, 'meta'], byApi),
  );
});
