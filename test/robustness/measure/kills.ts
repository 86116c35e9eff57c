// 100 deploys killed on each cluster, and how they ended. SEED, KILLS and NAMES change the run.
import { seeded } from '../../lab/random.ts';
import { ENDINGS, PHASES } from '../kills/check.ts';
import { type KillCluster, nomadForKills, swarmForKills } from '../kills/clusters.ts';
import { runKills } from '../kills/kills.ts';
import { kindsOf, type Outcome } from '../kills/pipeline.ts';

const { SEED = '1', KILLS = '100', NAMES = '17' } = process.env;

const statusOf = ({ id, listed }: Outcome) => listed.releases.find(({ actor }) => actor === id)?.status ?? 'not listed';

function spread(values: number[]) {
  const sorted = values.filter((value) => value !== undefined).sort((a, b) => a - b);
  const seconds = (at: number) => +(sorted.at(at) / 1000).toFixed(1);
  return { count: sorted.length, least: seconds(0), median: seconds(sorted.length >> 1), most: seconds(-1) };
}

function tell(front: string, outcome: Outcome) {
  const { id, kind, phase, ending = 'by itself', problems, output } = outcome;
  console.error(`${front} ${id}: ${[kind, phase, ending, statusOf(outcome)].join('; ')}`);
  if (problems.length > 0) console.error(`${problems.join('\n')}\n${output}`);
}

async function killsOn(cluster: KillCluster) {
  const bySidecars = Math.round(Number(KILLS) / ENDINGS.length);
  const size = { names: Number(NAMES), byHand: Number(KILLS) - bySidecars, bySidecars };
  const random = seeded(`${SEED} ${cluster.front}`);
  const { killed, problems } = await runKills(cluster, size, random, (outcome) => tell(cluster.front, outcome));
  const row = (some: Outcome[]) => ({
    ...Object.fromEntries(ENDINGS.map((way) => [way, some.filter(({ ending }) => ending === way).length])),
    'torn by the kill': some.filter(({ wasTorn }) => wasTorn).length,
    'ended deployed': some.filter((each) => statusOf(each) === 'deployed').length,
    wrong: some.filter((each) => each.problems.length > 0).length,
  });
  const rows = (key: 'phase' | 'kind', values: readonly string[]) =>
    Object.fromEntries(values.map((value) => [value, row(killed.filter((each) => each[key] === value))]));
  console.log(`${cluster.front}: ${killed.length} killed, seed ${SEED}`);
  console.table({ ...rows('phase', PHASES.slice(0, -1)), ...rows('kind', kindsOf(cluster)), all: row(killed) });
  const ends = ENDINGS.map((way) => [
    `to the end, by ${way}`,
    spread(killed.filter(({ ending }) => ending === way).map(({ endMs }) => endMs)),
  ]);
  console.log('seconds from the kill');
  console.table({
    "to a sidecar's undo": spread(killed.map(({ undoStartMs }) => undoStartMs)),
    ...Object.fromEntries(ends),
  });
  if (problems.length > 0) throw new Error(problems.join('\n'));
}

export const swarmKills = async () => killsOn(await swarmForKills());
export const nomadKills = async () => killsOn(await nomadForKills());
