// Generated stack files, deployed by the plain CLI and as a plan. The daemon is the judge: both must leave the same specs,
// and the dry run must have named the services whose spec changed. STACKS and SEED explore further.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { CLIS } from '../../../lab/docker-writes.ts';
import { type Cli, docker, edit, program, waitFor } from '../../../lab/index.ts';
import { type Random, seeded } from '../../../lab/random.ts';
import { suite } from '../../../lab/suite.ts';
import {
  type Choices,
  ENV_FILES,
  EXTERNAL,
  isValid,
  SUBJECTS,
  service,
  stackFile,
  subjectsOf,
} from '../../merge/compose.ts';
import { expectExit, useStacks } from './stacks.ts';

const STACKS = Number(process.env.STACKS ?? 1);
const SEED = process.env.SEED ?? 'plan';
const SERVICES = 40;
const UNWATCHED = { deploy: { labels: { 'specgate.wait': 'none' } } };

/** A service before and after. It is new, removed, left alone, or edited in one subject. */
function generate(random: Random, cli: Cli): [Choices | undefined, Choices | undefined] {
  const names = subjectsOf(cli);
  const valueOf = (name) => random.pick([undefined, ...SUBJECTS[name].values.keys()]);
  const density = random.pick([0.03, 0.1, 0.4]);
  const base = Object.fromEntries(names.filter(() => random.chance(density)).map((name) => [name, valueOf(name)]));
  const subject = random.pick(names);
  const edited = { ...base, [subject]: valueOf(subject) };
  if (![base, edited].every((choices) => isValid(undefined, choices))) return generate(random, cli);
  return random.pick<any>([[undefined, base], [base, undefined], [base, base], ...Array(7).fill([base, edited])]);
}

/** Each place in which two specs differ, by the names of its fields, down to a list. */
function differences(a, b, path = ''): string[] {
  if (JSON.stringify(a) === JSON.stringify(b)) return [];
  if ([a, b].some((each) => typeof each !== 'object' || Array.isArray(each))) return [path];
  return Object.keys({ ...a, ...b }).flatMap((key) => differences(a?.[key], b?.[key], path ? `${path}.${key}` : key));
}

suite('generated stacks as a plan', ['swarm', ...CLIS], () => {
  const lab = useStacks();
  beforeAll(async () => {
    const { api, nodeId } = lab.swarm;
    // No task of these services may start.
    await edit(api, `/nodes/${nodeId}`, (node) => (node.Availability = 'pause'));
    for (const [kind, names] of Object.entries(EXTERNAL)) {
      const rest = kind === 'networks' ? { Driver: 'overlay' } : { Data: 'eA==' };
      for (const Name of names) await api.ok('POST', `/${kind}/create`, { Name, ...rest });
    }
    for (const [name, text] of Object.entries(ENV_FILES)) writeFileSync(join(lab.dir, name), text);
  });

  const cases = CLIS.flatMap((cli) => Array.from({ length: STACKS }, (_, at) => ({ cli, at })));
  test.for(cases)('$cli, stack $at', { timeout: 180_000 }, async ({ cli, at }) => {
    const random = seeded(`${SEED} ${cli} ${at}`);
    const pairs = Array.from({ length: SERVICES }, () => generate(random, cli));
    const stack = lab.stack();
    const [first, second] = [0, 1].map((side) => {
      const services = pairs.flatMap((pair, n) =>
        pair[side]
          ? [[`s${n}`, JSON.parse(JSON.stringify(service(UNWATCHED, pair[side])).replace('PORT', `${20_000 + n}`))]]
          : [],
      );
      const file = join(lab.dir, `${stack.name}-${side}.yml`);
      writeFileSync(file, JSON.stringify(stackFile(cli, Object.fromEntries(services))));
      return ['stack', 'deploy', '--prune', '--resolve-image', 'never', '-c', file, stack.name];
    });
    const specs = async () => Object.fromEntries((await stack.services()).map(({ Spec }) => [Spec.Name, Spec]));
    // Swarm writes to a service itself a moment after each write, so a direct command may have to be run again.
    const directly = async (args: string[]) => {
      await waitFor(
        'the plain CLI to deploy',
        async () => (await docker(lab.swarm.host, cli).must(args)) !== undefined,
        60_000,
      );
      return specs();
    };
    const planned = async (flag: string, args: string[]) =>
      expectExit(await lab.run([flag], [program(cli), ...args]), 0);

    const [before, after] = [await directly(first), await directly(second)];
    await stack.remove();
    await planned('--atomic', first);
    expect(await specs()).toEqual(before);
    const { stdout } = await planned('--dry-run', second);
    await planned('--atomic', second);
    expect(await specs()).toEqual(after);
    await stack.remove();

    const blocks = [...stdout.matchAll(/^(\w+) +service (\S+).*\n((?: .*\n)*)/gm)];
    const paths = (name: string) => differences(before[name], after[name]);
    const actionOf = (name: string) =>
      !before[name] ? 'create' : !after[name] ? 'remove' : paths(name).length > 0 && 'change';
    const expected = Object.keys({ ...before, ...after }).flatMap((name) =>
      actionOf(name) ? `${actionOf(name)} ${name}` : [],
    );
    expect(blocks.map(([, action, name]) => `${action} ${name}`).sort(), stdout).toEqual(expected.map(String).sort());
    for (const [, , name, text] of blocks.filter(([, action]) => action === 'change')) {
      const named = text
        .trim()
        .split('\n')
        .map((line) => line.trim().split(/[: ]/)[0]);
      const overlaps = (a: string) => (b: string) => a.startsWith(b) || b.startsWith(a);
      const unmatched = [
        ...named.filter((path) => !paths(name).some(overlaps(path))),
        ...paths(name).filter((path) => !named.some(overlaps(path))),
      ];
      expect(unmatched, `${name}: ${text}`).toEqual([]);
    }
  });
});
