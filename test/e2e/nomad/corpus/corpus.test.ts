// Generated job files, judged by a Nomad that adds identities for Consul and Vault. It contacts neither. By default each
// test edits a sample of the features. CORPUS=N runs N rounds that each edit all of them, and SEED picks other files.
import { beforeAll, expect, test } from 'vitest';
import {
  checkedRegister,
  createJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  startNomad,
  startNomadSidecar,
  unique,
} from '../../../lab/index.ts';
import { jobFile } from '../../../lab/nomad-files.ts';
import { seeded } from '../../../lab/random.ts';
import { SEEDED } from '../../../lab/seeded.ts';
import { suite } from '../../../lab/suite.ts';
import { startScriptedUpstream } from '../../../lab/wire.ts';
import { type Choices, FEATURES, mayInherit } from './features.ts';
import { type Edit, edited, editsOf, hcl, NAMES, randomCase } from './job-file.ts';

const ROUNDS = Number(process.env.CORPUS ?? 1);
const SAMPLE = 30;
const SLOW = { timeout: ROUNDS * 240_000 };

const identity = (name: string, audience: string) => `${name} {\n aud = ["${audience}"]\n ttl = "1h"\n }`;
// No scheduler runs, so no job has a deployment or a blocked evaluation. Plans run their own.
const CONFIG = `
  server { num_schedulers = 0 }
  vault {\n enabled = true\n ${identity('default_identity', 'vault.io')}\n }`;

/** Lists whose order says nothing, and in which a merge puts the client's additions last. */
const UNORDERED =
  /^(TaskGroups|Tasks|Services|Constraints|Affinities|Spreads|Templates|Artifacts|Identities|Secrets|DynamicPorts)$/;

const KEYS = ['Name', 'Label', 'DestPath', 'RelativeDest', 'Attribute', 'LTarget', 'Operand', 'RTarget'];
const keyOf = (element) => KEYS.map((key) => element[key]).join();

/** A stored job less its indexes, and the order of those lists. */
function essence(job: any) {
  return JSON.parse(JSON.stringify(job), (name, value) => {
    if (/^(CreateIndex|ModifyIndex|JobModifyIndex|Version|SubmitTime|Status|ID)$/.test(name)) return undefined;
    if (!UNORDERED.test(name) || !Array.isArray(value)) return value;
    return value.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)));
  });
}

suite('job files on a Nomad with Consul and Vault identities', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  let authored: NomadSidecar;
  beforeAll(async () => {
    // Nomad stores a gateway's job only after it has handed the gateway's settings to Consul, so a stub takes them.
    const stub = await startScriptedUpstream(({ method }, response) =>
      method === 'PUT' ? response.end('true') : response.writeHead(404).end(),
    );
    const identities = ['service_identity', 'task_identity'].map((name) => identity(name, 'consul.io'));
    nomad = await startNomad({ config: CONFIG, consul: [`address = "${stub.host}"`, ...identities].join('\n') });
    [sidecar, authored] = await Promise.all([
      startNomadSidecar(nomad, ['--policy', 'merge']),
      startNomadSidecar(nomad, ['--nomad-index', 'authored']),
    ]);
    await nomad.api.ok('PUT', '/v1/node/pool/edge', { Name: 'edge' });
  });

  const parsed = (id: string, file: Choices) => nomad.api.ok('POST', '/v1/jobs/parse', { JobHCL: hcl(id, file) });
  const read = (id: string) => nomad.api.read(jobPath(id));
  async function store(id: string, file: Choices) {
    await nomad.api.ok('PUT', '/v1/jobs', { Job: await parsed(id, file) });
    return read(id);
  }
  const revert = (JobID: string) => nomad.api.ok('PUT', jobPath(JobID, '/revert'), { JobID, JobVersion: 0 });
  const byApi = async (id: string, file: Choices, index: number) => {
    const reply = await checkedRegister(sidecar.api, await parsed(id, file), index);
    return reply.status === 200 ? '' : reply.text;
  };
  /** As a program would: it posts the stored form of its job, generated parts included. */
  const asStored = async (id: string, file: Choices, index: number) => {
    await nomad.api.ok('PUT', '/v1/namespace/scratch', { Name: 'scratch' });
    await nomad.api.ok('PUT', '/v1/jobs?namespace=scratch', { Job: await parsed(id, file) });
    const job = await nomad.api.read(jobPath(id, '?namespace=scratch'));
    const reply = await checkedRegister(sidecar.api, { ...job, Namespace: 'default' }, index);
    return reply.status === 200 ? '' : reply.text;
  };
  const byCli = async (id: string, file: Choices, index: number, through: Pick<Nomad, 'cli'> = sidecar) => {
    const args = ['job', 'run', '-detach', '-check-index', String(index), jobFile(hcl(id, file))];
    const { code, stderr } = await through.cli.run(args);
    return code === 0 ? '' : stderr;
  };

  type Case = { file: Choices; rival: Edit; mine: Edit };
  const CONFLICT = /^Enforcing job modify index .*specgate: changed/;

  /** The rival's edit goes straight to Nomad. Nomad itself then says what the job should be. */
  async function race({ file, rival, mine }: Case, send = byApi) {
    const id = unique('job');
    const { JobModifyIndex } = await store(id, file);
    const before = await store(id, edited(file, rival));
    const refusal = await send(id, edited(file, mine), JobModifyIndex);
    const after = await read(id);
    const expected = refusal ? before : await store(id, edited(file, rival, mine));
    const label = JSON.stringify({ rival, mine, file });
    expect.soft(essence(after), label).toEqual(essence(expected));
    return { refusal, label, isWritten: after.Version !== before.Version };
  }

  /** For each feature in each round, a file in which the rival edits it. */
  function cases(kind: string, mine: (file: Choices, rival: Edit, random) => Edit, names = NAMES): Case[] {
    const chosen = process.env.CORPUS ? names : seeded(`${SEEDED.seed} ${kind}`).shuffle(names).slice(0, SAMPLE);
    return Array.from({ length: ROUNDS }).flatMap((_, round) =>
      chosen.map((name) => {
        const random = seeded(`${SEEDED.seed} ${kind} ${round} ${name}`);
        return randomCase(random, (file) => {
          const rival = random.pick(editsOf(file, name));
          return [rival, mine(file, rival, random)];
        });
      }),
    );
  }

  /** Half of the time in the same block, where edits are most likely to meet. */
  function elsewhere(file: Choices, [name]: Edit, random): Edit {
    const others = NAMES.filter((other) => other !== name);
    const near = others.filter((other) => FEATURES[other].at === FEATURES[name].at);
    return random.pick(editsOf(file, random.pick(near.length > 0 && random.chance(0.5) ? near : others)));
  }

  test.each([
    ['files', byApi],
    ['stored jobs', asStored],
  ])('disjoint edits of %s give the job of one file with both', SLOW, async (kind, send) => {
    const all = cases(kind, elsewhere);
    let inherited = 0;
    for (const each of all) {
      const { file, rival, mine } = each;
      const comesOrGoes = ([name, wording]: Edit) => wording === undefined || !(name in file.has);
      const isUnclear = (a: Edit, b: Edit) => comesOrGoes(a) && mayInherit(a[0], b[0]);
      const { refusal, label } = await race(each, send);
      if (CONFLICT.test(refusal) && (isUnclear(rival, mine) || isUnclear(mine, rival))) inherited++;
      else expect.soft(refusal, label).toBe('');
    }
    if (process.env.CORPUS) console.log(`${kind}: ${all.length} pairs, ${inherited} conflicts over inheritance`);
  });

  test('two different edits of one feature are a conflict', SLOW, async () => {
    const rivalling = (file, [name, wording], random) =>
      random.pick(editsOf(file, name).filter(([, w]) => w !== wording));
    const all = cases(
      'colliding',
      rivalling,
      NAMES.filter((name) => FEATURES[name].wordings.length > 1),
    );
    for (const each of all) {
      const { refusal, label } = await race(each);
      expect.soft(refusal, label).toMatch(CONFLICT);
    }
    if (process.env.CORPUS) console.log(`colliding: ${all.length} pairs`);
  });

  // This passes only if every default in the file was filled in as Nomad does it.
  test('the same edit twice is acknowledged without a write', SLOW, async () => {
    for (const each of cases('same', (_file, rival) => rival)) {
      const { refusal, label, isWritten } = await race(each);
      // Nomad's own plan finds a change in an identical file that has a Connect native check, so that one is sent,
      // unless the native group is the edit: the merge then holds it in its stored form.
      const isSent = 'native' in each.file.has && each.mine[0] !== 'native';
      expect.soft({ refusal, isWritten }, label).toEqual({ refusal: '', isWritten: isSent });
    }
  });

  test('under spec, an edit that was reverted is no conflict', SLOW, async () => {
    for (const { file, rival, mine } of cases('reverted', elsewhere)) {
      const id = unique('job');
      const { JobModifyIndex } = await store(id, file);
      await store(id, edited(file, rival));
      await revert(id);
      const job = await parsed(id, edited(file, mine));
      const reply = await checkedRegister(sidecar.api, job, JobModifyIndex, { 'Specgate-Policy': 'spec' });
      expect.soft(reply.headers['specgate-outcome'], `${reply.text} ${JSON.stringify(file)}`).toBe('rebased');
    }
  });

  const serviceWith = (has: Choices['has']): Choices => ({ type: 'service', bridge: 'connect' in has, has });

  test('the server generates identities, constraints, a sidecar and its port', async () => {
    const job = await store(unique('job'), serviceWith({ connect: 0, groupVault: 0, groupConsul: 0 }));
    expect(job.TaskGroups[0]).toMatchObject({
      Constraints: expect.arrayContaining([expect.objectContaining({ RTarget: '>= 1.7.0-a' })]),
      Networks: [{ DynamicPorts: [{ Label: 'http' }, { Label: 'connect-proxy-web' }] }],
      Services: [{ Identity: { Audience: ['consul.io'] } }],
      Tasks: [{ Identities: [{ Name: 'consul_default' }, { Name: 'vault_default' }] }, { Kind: 'connect-proxy:web' }],
    });
  });

  test.each([
    ['spec', 'vault {} in a group', { groupVault: 0 }],
    ['spec', 'a Consul identity from the server', {}],
    ['authored', 'vault {} in a group', { groupVault: 0 }],
  ])('under %s, the CLI passes an edit and its revert in a job with %s', async (mode, _name, has) => {
    const [id, file] = [unique('job'), serviceWith(has)];
    const base = await store(id, file);
    await store(id, edited(file, ['level', 0]));
    await nomad.cli.must(['job', 'revert', '-detach', id, '0']);
    const [was, is] = [base, await read(id)].map((job) => job.TaskGroups[0].Constraints);
    expect(is).toEqual([...was, expect.objectContaining({ LTarget: '${attr.nomad.version}' })]);

    const run = (through) => byCli(id, edited(file, ['priority', 0]), base.JobModifyIndex, through);
    expect(await run(nomad)).toMatch(/^Enforcing job modify index/);
    expect(await run(mode === 'authored' ? authored : await startNomadSidecar(nomad))).toBe('');
    expect((await read(id)).Priority).toBe(60);
  });

  test('under authored, a revert to an equal version is no new edit', async () => {
    const id = unique('job');
    const { JobModifyIndex } = await store(id, serviceWith({ groupVault: 0, scaling: 0 }));
    await nomad.api.ok('PUT', jobPath(id, '/scale'), { Count: 3, Target: { Group: 'web' } });
    await revert(id);
    expect((await read(id)).Version).toBe(2);
    expect((await authored.api.read(jobPath(id))).JobModifyIndex).toBe(JobModifyIndex);
  });

  test.each<[string, Choices['has'], Edit]>([
    ["a service's tag, where the service has check_restart", { checks: 1 }, ['tags', 0]],
    ["a service's tag, where the server gives it a Consul identity", {}, ['tags', 0]],
    ['kill_signal, beside a template with a change signal', { signalled: 0 }, ['killSignal', 0]],
    ['a port, beside a Connect sidecar', { connect: 0 }, ['adminPort', 0]],
  ])('the CLI merges with %s', async (_name, has, rival) => {
    const each: Case = { file: serviceWith(has), rival, mine: ['level', 0] };
    expect((await race(each, (...args) => byCli(...args, nomad))).refusal).toMatch(/^Enforcing job modify index/);
    expect((await race(each, byCli)).refusal).toBe('');
  });

  test.each<[string, Choices['has'], Edit, Edit]>([
    ['two new signals, which Nomad puts in one constraint', {}, ['killSignal', 0], ['signalled', 0]],
    [
      'a new task, and the removal of the consul block that gave it an identity',
      { groupConsul: 0 },
      ['side', 0],
      ['groupConsul', undefined],
    ],
    [
      "a service's tag, and the removal of its own identity",
      { serviceIdentity: 0 },
      ['tags', 0],
      ['serviceIdentity', undefined],
    ],
    ["the removal of a service's check_restart, and its tag", { checks: 1 }, ['checks', 0], ['tags', 0]],
    ["a group's restart policy, and a new task", {}, ['attempts', 0], ['side', 0]],
    ["one group's update block, and a new group", { worker: 0 }, ['canary', 0], ['native', 0]],
    ["one task's vault block, and a new task", { listed: 0 }, ['taskVault', 0], ['side', 0]],
  ])('%s merge', async (_name, has, rival, mine) => {
    expect((await race({ file: serviceWith(has), rival, mine })).refusal).toBe('');
  });

  test('if Nomad refuses the plan, its own refusal stands and nothing is written', async () => {
    const tap = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      if (url.includes('/plan?')) return response.writeHead(403).end('Permission denied');
      const reply = await nomad.api.send(method, url, body || undefined, { ...headers, 'accept-encoding': 'identity' });
      return response.writeHead(reply.status).end(reply.text);
    });
    const behind = await startNomadSidecar({ url: tap.host }, ['--policy', 'merge', '--follow', 'off']);
    const [id, file] = [unique('job'), serviceWith({})];
    const { JobModifyIndex } = await store(id, file);
    await store(id, edited(file, ['tags', 0]));
    const job = await parsed(id, edited(file, ['level', 0]));
    const direct = await checkedRegister(nomad.api, job, JobModifyIndex);
    const reply = await checkedRegister(behind.api, job, JobModifyIndex);
    expect([reply.status, reply.text]).toEqual([direct.status, direct.text]);
    expect(tap.requests.filter(({ url }) => url.includes('/plan?'))).toHaveLength(1);
    expect((await read(id)).Version).toBe(1);
  });

  test.each<[string, Choices['has'], Edit, Edit]>([
    ["the job's vault block", { jobVault: 0 }, ['jobVault', 1], ['side', 0]],
    ["the job's secret", { taskSecret: 0 }, ['jobSecret', 0], ['worker', 0]],
  ])('a new task conflicts with a change to %s, in either order', async (_name, has, one, other) => {
    const file = serviceWith(has);
    expect((await race({ file, rival: one, mine: other })).refusal).toMatch(CONFLICT);
    expect((await race({ file, rival: other, mine: one })).refusal).toMatch(CONFLICT);
  });

  test("a rival's new group conflicts with a change to a job's setting that every other group overrides", async () => {
    const id = unique('job');
    const version = async (Attempts: number, has: Choices['has']) => {
      const job = await parsed(id, { type: 'batch', bridge: false, has });
      job.Reschedule = { Attempts };
      job.TaskGroups[0].ReschedulePolicy = { Attempts: 5 };
      return job;
    };
    const { JobModifyIndex } = await createJob(nomad.api, await version(2, {}));
    await createJob(nomad.api, await version(2, { worker: 0 }));
    const changed = await checkedRegister(sidecar.api, await version(3, {}), JobModifyIndex);
    expect(changed.text).toContain('read: TaskGroups.worker.ReschedulePolicy)');
    expect((await checkedRegister(sidecar.api, await version(2, { level: 0 }), JobModifyIndex)).status).toBe(200);
  });
});
