// Kills deploys of many names side by side, since each dead lock takes some 20 s to expire.
import { nowhere } from '../../lab/commands.ts';
import { type Sidecar, startSidecar, tempDir, waitFor, freePort } from '../../lab/index.ts';
import type { Random } from '../../lab/random.ts';
import { checkOneShots, eventsOf } from '../deploys/one-shots.ts';
import type { Trial } from './check.ts';
import type { KillCluster } from './clusters.ts';
import { type Kind, kindsOf, type Moment, type Outcome, pipeline } from './pipeline.ts';

export interface Size {
  names: number;
  /** How many kills `recover` or the next deploy follows, and how many are then left to two standing sidecars. */
  byHand: number;
  bySidecars: number;
}

export async function runKills(cluster: KillCluster, size: Size, random: Random, onOutcome?: (each: Outcome) => void) {
  const outcomes: Outcome[] = [];
  const kinds = kindsOf(cluster);
  const pipelines = Array.from({ length: size.names }, (_, i) => pipeline(cluster, `k${i}`, random.fork(i)));
  type Pipeline = (typeof pipelines)[number];
  /** What follows a wrong ending says nothing, so that name takes no further part. */
  const broken = new Set<Pipeline>();

  async function deploy(line: Pipeline, ...args: Parameters<Pipeline['deploy']>) {
    const outcome = await line.deploy(...args);
    outcomes.push(outcome);
    onOutcome?.(outcome);
    if (outcome.problems.length > 0) broken.add(line);
    return outcome;
  }

  /** Most of a deploy's time goes to waiting, so every other moment is drawn from its writes instead. */
  function momentFor(kind: Kind, { random: own }: Pipeline): Moment {
    const whole = outcomes.filter(({ phase }) => phase === 'not killed');
    const alike = whole.filter((each) => each.kind === kind);
    const { ms, writes } = own.pick((alike.length > 0 ? alike : whole).slice(-3)).lasted;
    return own.chance(0.5) ? { afterMs: own.between(0, ms) } : { afterWrite: own.between(1, writes) };
  }

  async function round(count: number, endings: Trial['ending'][], sidecars?: Sidecar[]) {
    const left = Array.from({ length: count }, (_, i) => endings[i % endings.length]);
    const work = async (line: Pipeline) => {
      while (left.length > 0 && !broken.has(line)) {
        const ending = left.pop();
        const kind = line.random.pick(kinds.filter((each) => each !== 'rollback' || line.canRollBack()));
        const { phase } = await deploy(line, kind, momentFor(kind, line), ending, sidecars);
        if (phase === 'not killed') left.push(ending);
      }
    };
    await Promise.all(pipelines.map(work));
  }

  // The second deploy of each name shows how long one of its kind takes on this machine.
  const prepare = async (line: Pipeline, i: number) => {
    const kind = kinds[i % kinds.length];
    for (const each of [kinds[0], ...(kind === 'rollback' ? [kinds[0]] : []), kind])
      if (!broken.has(line)) await deploy(line, each);
  };
  await Promise.all(pipelines.map(prepare));
  await round(size.byHand, ['recover', 'next deploy']);
  const sidecars = await Promise.all([0, 1].map((i) => standingSidecar(cluster, i)));
  await round(size.bySidecars, ['sidecars'], sidecars);

  const attempts = outcomes.flatMap(({ id, kind, next, listed, output }) =>
    [...(kind === 'rollback' ? [] : [id]), ...(next ? [next.id] : [])].map((each) => {
      const { status } = listed.releases.find(({ actor }) => actor === each) ?? {};
      return { id: each, exit: status === 'deployed' ? 0 : 1, output };
    }),
  );
  const isRunning = ({ id }) => eventsOf(cluster.migrations(), id).at(-1) === 'begin';
  await waitFor('the migrations to end', () => !attempts.some(isRunning), 20_000).catch(() => undefined);
  const problems = [
    ...outcomes.filter((each) => each.problems.length > 0).map((each) => `${each.problems.join('\n')}\n${each.output}`),
    ...checkOneShots(attempts, cluster.migrations()),
  ];
  return { killed: outcomes.filter(({ phase }) => phase !== 'not killed'), problems };
}

async function standingSidecar({ front, upstreams, sidecarFlags }: KillCluster, i: number) {
  const listen = front === 'docker' ? `unix://${tempDir()}/specgate.sock` : `http://127.0.0.1:${await freePort()}`;
  const addresses = [`--${front}-listen`, listen, `--${front}-upstream`, upstreams[i % upstreams.length]];
  return startSidecar(['--recover', '--actor', `sidecar ${i}`, ...addresses, ...sidecarFlags], { env: nowhere() });
}
