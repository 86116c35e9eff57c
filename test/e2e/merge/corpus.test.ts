// Generated stack files, deployed by the real CLIs with a rival between each read and its write. The daemon is the judge:
// a write that passes must store what the daemon stores for both edits made in one file. STACKS and SEED explore further.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { CLIS } from '../../lab/docker-writes.ts';
import { api, type Cli, control, docker, edit, startSidecar, startSwarm, tempDir } from '../../lab/index.ts';
import { type Random, seeded } from '../../lab/random.ts';
import { SEEDED } from '../../lab/seeded.ts';
import { suite } from '../../lab/suite.ts';
import { startScriptedUpstream } from '../../lab/wire.ts';
import {
  type Choices,
  ENV_FILES,
  EXTERNAL,
  isValid,
  neighbour,
  SUBJECTS,
  service,
  stackFile,
  subjectsOf,
} from './compose.ts';

const STACKS = Number(process.env.STACKS ?? 2);
const SERVICES = 40;
const MODES = [
  ...Array(14).fill(undefined),
  'replicated',
  'replicated',
  'global',
  'global',
  'replicated-job',
  'global-job',
];

/** One service: its first file, the caller's edit, and the rival's. */
interface Race {
  name: string;
  port: number;
  mode?: string;
  policy: 'spec' | 'merge';
  base: Choices;
  ours: Choices;
  theirs: Choices;
  /** The rival runs `service update` with these. Without them it deploys a file of its own. */
  update?: { cli: Cli; flags: string[] };
}

function generate(random: Random, cli: Cli, index: number, subject: string): Race {
  const names = subjectsOf(cli);
  const valuesOf = (name) => [undefined, ...SUBJECTS[name].values.keys()];
  const density = random.pick([0.03, 0.1, 0.3, 0.6]);
  const base = Object.fromEntries(
    names.filter(() => random.chance(density)).map((name) => [name, random.pick(valuesOf(name))]),
  );
  const change = (name) => ({ [name]: random.pick(valuesOf(name).filter((value) => value !== base[name])) });
  const race: Race = {
    name: `s${index}`,
    port: 20_000 + index,
    mode: random.pick(MODES.filter((mode) => cli === 'docker-29' || !mode?.endsWith('job'))),
    policy: 'merge',
    base,
    ours: {},
    theirs: {},
  };

  if (random.chance(0.2)) {
    Object.assign(race, { policy: 'spec', ours: change(subject), update: { cli: random.pick(CLIS), flags: [] } });
  } else {
    const other = random.pick([
      subject,
      'replicas',
      random.pick(names),
      neighbour(random, names, subject),
      neighbour(random, names, subject),
    ]);
    const [mine, rivals] = random.shuffle([subject, other]);
    Object.assign(race, { ours: change(mine), theirs: change(rivals) });
    const flags = base[rivals] === undefined && SUBJECTS[rivals].flags?.[race.theirs[rivals]];
    if (flags && random.chance(0.7)) race.update = { cli: random.pick(CLIS), flags: [flags] };
  }
  const files = [{}, race.ours, race.theirs, { ...race.theirs, ...race.ours }];
  return files.every((edits) => isValid(race.mode, { ...base, ...edits }))
    ? race
    : generate(random, cli, index, subject);
}

const UNORDERED =
  /^(Env|Mounts|Secrets|Configs|Ulimits|Ports|Constraints|Networks|GenericResources|Capability(Add|Drop))$/;

/** A spec less its empty blocks, and less the order of the lists in which order means nothing. */
function comparable(value, name = '') {
  if (Array.isArray(value)) {
    const items = value.map((item) => JSON.stringify(comparable(item)));
    return UNORDERED.test(name) ? items.sort() : items;
  }
  if (value === null || typeof value !== 'object') return value ?? undefined;
  const entries = Object.entries(value).map(([key, member]) => [key, comparable(member, key)]);
  const filled = entries.filter(([, member]) => member !== undefined);
  return filled.length > 0 ? Object.fromEntries(filled) : undefined;
}

suite('generated stack files', ['swarm', ...CLIS], () => {
  let swarm, direct, engine, grpc, dir;
  beforeAll(async () => {
    swarm = await startSwarm();
    dir = tempDir();
    direct = control(`unix://${swarm.controlSocket}`);
    const [host, url] = ['docker', 'control'].map((name) => `unix://${dir}/${name}.sock`);
    await startSidecar([
      '--docker-listen',
      host,
      '--docker-upstream',
      swarm.host,
      '--swarmkit-listen',
      url,
      '--swarmkit-upstream',
      direct.url,
      '--follow',
      'off',
    ]);
    [engine, grpc] = [api(host), control(url)];
    // No task of these services may start.
    await edit(swarm.api, `/nodes/${swarm.nodeId}`, (node) => (node.Availability = 'pause'));
    for (const [kind, names] of Object.entries(EXTERNAL)) {
      const rest = kind === 'networks' ? { Driver: 'overlay' } : { Data: 'eA==' };
      for (const Name of names) await swarm.api.ok('POST', `/${kind}/create`, { Name, ...rest });
    }
    for (const [name, text] of Object.entries(ENV_FILES)) writeFileSync(join(dir, name), text);
  });

  const forRace = (text: string, { name, port }: Race) => text.replace('PORT', `${port}`).replace('=NAME', `=${name}`);

  /** Swarm writes to a service itself a moment after each update, so a direct command may have to be run again. */
  async function untilWritten(cli: Cli, args: string[]) {
    for (;;) {
      const { code, stderr } = await docker(swarm.host, cli).run(args);
      if (code === 0) return;
      if (!stderr.includes('out of sequence')) throw new Error(`docker ${args.join(' ')}: ${stderr}`);
    }
  }

  let files = 0;
  function deployment(cli: Cli, races: Race[], edits: (race: Race) => Choices) {
    const services = races.map((race) => {
      const text = JSON.stringify(
        service(race.mode ? { deploy: { mode: race.mode } } : {}, { ...race.base, ...edits(race) }),
      );
      return [race.name, JSON.parse(forRace(text, race))];
    });
    const file = join(dir, `${++files}.json`);
    writeFileSync(file, JSON.stringify(stackFile(cli, Object.fromEntries(services))));
    return ['stack', 'deploy', '--resolve-image', 'never', '-c', file, 'shop'];
  }

  /** Each service as the two APIs show it. The Engine API's has the daemon's own defaults filled in. */
  async function stored(races: Race[]) {
    const found = [];
    for (const { name } of races) {
      const { ID: id, Spec } = await swarm.api.read(`/services/shop_${name}?insertDefaults=true`);
      found.push({ id, shown: comparable(Spec), raw: (await direct.get('Service', id)).spec });
    }
    return found;
  }

  /** Deploys through the sidecar, with `rivals` before the first write. A refusal is recorded, and the CLI goes on. */
  async function deployAgainst(cli: Cli, args: string[], policies: Map<string, string>, rivals: () => Promise<void>) {
    const replies = new Map<string, any>();
    const gate = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      const id = /services\/(\w+)\/update/.exec(url)?.[1];
      if (id && replies.size === 0) await rivals();
      const policy = id ? { 'specgate-policy': policies.get(id) } : {};
      const reply = await engine.send(method, url, body || undefined, { ...headers, ...policy });
      if (id) replies.set(id, reply);
      if (id) response.end('{}');
      else response.writeHead(reply.status, reply.headers).end(reply.text);
    });
    await docker(gate.host, cli).must(args);
    return replies;
  }

  test.each(Array.from({ length: STACKS }, (_, stack) => [stack, CLIS[stack % 2]] as const))(
    'stack %i, by %s, has no false conflict and no wrong merge on either front',
    async (stack, cli) => {
      const random = seeded(`${SEEDED.seed} ${stack}`);
      const names = subjectsOf(cli);
      // Two stacks in a row edit every subject.
      const races = Array.from({ length: SERVICES }, (_, i) =>
        generate(random, cli, i, names[(stack * SERVICES + i) % names.length]),
      );
      const deploy = async (edits: (race: Race) => Choices, some = races) => {
        await untilWritten(cli, deployment(cli, some, edits));
        return stored(races);
      };
      const both = await deploy(({ ours, theirs }) => ({ ...theirs, ...ours }));
      const ours = await deploy((race) => race.ours);
      const base = await deploy(() => ({}));
      const reads = await Promise.all(base.map(({ id }) => grpc.get('Service', id)));

      let theirs;
      const policies = new Map(races.map(({ policy }, i) => [base[i].id, policy]));
      const replies = await deployAgainst(
        cli,
        deployment(cli, races, (race) => race.ours),
        policies,
        async () => {
          for (const race of races.filter(({ update }) => update)) {
            const flags = race.update.flags.map((flag) => forRace(flag, race));
            await untilWritten(race.update.cli, [
              'service',
              'update',
              '-d',
              '--no-resolve-image',
              ...flags,
              `shop_${race.name}`,
            ]);
          }
          theirs = await deploy(
            (race) => race.theirs,
            races.filter(({ update }) => !update),
          );
        },
      );
      const byEngine = await stored(races);

      // The same race again over gRPC: the rival's spec is put back, and the caller sends what its file stores.
      const calls = [];
      for (const [i, { id }] of base.entries()) {
        await direct.edit('Service', id, (spec) => {
          for (const name of Object.keys(spec)) delete spec[name];
          Object.assign(spec, theirs[i].raw);
        });
        calls.push(
          await grpc.write('Service', { ...reads[i], spec: ours[i].raw }, undefined, {
            'specgate-policy': races[i].policy,
          }),
        );
      }
      const byGrpc = await stored(races);

      const counts = { passed: 0, refused: 0 };
      for (const [i, race] of races.entries()) {
        const differ = (a, b) => !isDeepStrictEqual(a[i].shown, b[i].shown);
        const oneSubject = Object.keys(race.ours)[0] in race.theirs;
        const collides = oneSubject && differ(base, ours) && differ(base, theirs) && differ(ours, theirs);
        // Each update of a job runs it again, so no write passes over another's.
        const refused = collides || Boolean(race.mode?.endsWith('job'));
        const expected = refused || !differ(base, ours) ? theirs : both;
        const { status, text } = replies.get(base[i].id);
        const about = JSON.stringify({ race, engine: text, grpc: calls[i].trailers['specgate-paths'] });
        expect.soft([status, calls[i].code], about).toEqual(refused ? [500, 2] : [200, 0]);
        expect.soft(byEngine[i].shown, `Engine API ${about}`).toEqual(expected[i].shown);
        expect.soft(byGrpc[i].shown, `gRPC ${about}`).toEqual(expected[i].shown);
        counts[refused ? 'refused' : 'passed']++;
      }
      if (process.env.STACKS) console.log(JSON.stringify(counts));
      expect(counts.passed).toBeGreaterThan(SERVICES / 2);
      for (const { id } of base) await swarm.api.ok('DELETE', `/services/${id}`);
    },
    300_000,
  );
});
