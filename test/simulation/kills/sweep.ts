// Runs a scenario once to learn its points, and then once more for each, with a kill there and a sequel that mends it.
import type { Tally } from '../world.ts';
import { check, recordsIn, type Violation } from './check.ts';
import type { Command } from './commands.ts';
import { emptyState, type State } from './engine.ts';
import { FATES, type Kill } from './mortal.ts';
import { describe } from './stack.ts';
import { Trial } from './trial.ts';

interface Scenario {
  /** The release that is live at first. Every version from 0 up to it has been deployed. */
  live: number;
  /** Is killed before the victim starts, at a write between its first to a service and the end of its record. */
  forerunner?: Command;
  victim: Command;
}

export const SCENARIOS = {
  'a script': { live: 1, victim: { is: 'script', version: 2 } },
  'a script with a slow migration': { live: 1, victim: { is: 'script', version: 2, isSlow: true } },
  'a plan with waves': { live: 1, victim: { is: 'plan', version: 2 } },
  'a plan with waves and --verify': { live: 1, victim: { is: 'plan', version: 2, verifyExit: 0 } },
  'the undo of a script': { live: 1, victim: { is: 'script', version: 2, isBad: true } },
  'the undo after --verify': { live: 1, victim: { is: 'plan', version: 2, verifyExit: 1 } },
  'the undo after SIGTERM': { live: 1, victim: { is: 'script', version: 2, stopAfterMs: 700 } },
  'a rollback': { live: 2, victim: { is: 'rollback', revision: 2, version: 1 } },
  'the recovery of a script': { live: 1, forerunner: { is: 'script', version: 2 }, victim: { is: 'recover' } },
  'the recovery of a plan': { live: 1, forerunner: { is: 'plan', version: 2 }, victim: { is: 'recover' } },
  'an adoption': { live: 1, forerunner: { is: 'script', version: 2 }, victim: { is: 'script', version: 3 } },
} satisfies Record<string, Scenario>;

export type ScenarioName = keyof typeof SCENARIOS;

const RECOVER: Command = { is: 'recover' };
/** The commands of each run side by side. */
const SEQUELS: Command[][] = [
  [RECOVER],
  [RECOVER, RECOVER],
  [{ is: 'script', version: 4 }],
  [{ is: 'plan', version: 4 }],
  [{ is: 'script', version: 4, isBad: true }],
  [{ is: 'plan', version: 4, isBad: true }],
];

export interface Swept {
  points: number;
  histories: number;
  faults: Tally;
  /** How many histories ended with the victim's release, with the one before, or with the next. */
  endings: Tally;
  failures: { kill?: Kill; violations: Violation[]; log: string[] }[];
}

export interface SweepOptions {
  /** Kill at one of each run of points that leave the same cluster behind. */
  skipsRepeats?: boolean;
  maxFailures?: number;
}

/** Odd seeds lose no reply. Sweeps must run one after another in a process, since they share the platform. */
export async function sweep(name: ScenarioName, seed: number, options: SweepOptions = {}): Promise<Swept> {
  const { skipsRepeats, maxFailures = Infinity } = options;
  const scenario: Scenario = SCENARIOS[name];
  const first = scenario.forerunner && (await killOfForerunner(scenario, seed));
  const swept: Swept = { points: 0, histories: 0, faults: {}, endings: {}, failures: [] };
  const play = async (kill?: Kill) => {
    const { trial, violations } = await history(scenario, seed, first, kill);
    swept.histories++;
    for (const [fault, count] of Object.entries(trial.world.faults))
      swept.faults[fault] = (swept.faults[fault] ?? 0) + count;
    const { actor } = recordsIn(trial.engine.state).findLast(({ ended }) => ended?.status === 'deployed') ?? {};
    const ending = actor?.replace(/-\d+$/, '');
    swept.endings[ending] = (swept.endings[ending] ?? 0) + 1;
    if (violations.length > 0) swept.failures.push({ kill, violations, log: trial.log });
    return trial.runs.find((run) => run.actor === 'victim')?.points ?? [];
  };
  const points = await play();
  for (const [point, { write, leaves }] of points.entries()) {
    if (skipsRepeats && !write && leaves === points[point - 1]?.leaves) continue;
    if (swept.failures.length >= maxFailures) break;
    swept.points++;
    for (const fate of write ? FATES : [undefined]) await play({ point, fate });
  }
  return swept;
}

async function history(scenario: Scenario, seed: number, first: Kill | undefined, kill: Kill | undefined) {
  const trial = await trialOf(scenario, seed);
  const { world } = trial;
  const story = async () => {
    if (first) await trial.run('forerunner', scenario.forerunner, first);
    await trial.run('victim', scenario.victim, kill);
    // Each point gets chances of its own from here on.
    const turn = seed + Number(kill?.point ?? 0) * FATES.length + FATES.indexOf(kill?.fate);
    for (let draws = turn % 101; draws > 0; draws--) world.random();
    await Promise.all(world.pick(SEQUELS).map((command, at) => trial.run(`sequel-${at + 1}`, command)));
    // Lost replies can keep the sequel too from ending its record, and a late piece can begin one after it has looked.
    await world.sleep(20_000);
    trial.lossRate = 0;
    const hasExcuse = world.faults['lost reply'] || world.faults['late write'];
    if (hasExcuse && !recordsIn(trial.engine.state).at(-1).ended) await trial.run('last', RECOVER);
  };
  const violations = await world.run([story()]).then(
    () => check(trial, { version: scenario.live }),
    (error): Violation[] => [{ kind: 'crash', detail: String(error.stack) }],
  );
  return { trial, violations };
}

async function killOfForerunner(scenario: Scenario, seed: number): Promise<Kill> {
  const trial = await trialOf(scenario, seed);
  await trial.world.run([trial.run('forerunner', scenario.forerunner)]);
  const { points } = trial.runs[0];
  const from = points.findIndex(({ write }) => /^(create|update|remove) service/.test(write));
  const until = points.findIndex(({ write }) => write?.startsWith('create config specgate-release'));
  const writes = [...points.keys()].filter((at) => points[at].write && at >= from && at <= until);
  return { point: trial.world.pick(writes), fate: trial.world.pick(FATES) };
}

/** Runs one given history, with no fault but those that it names. */
export async function tell(live: number, story: (trial: Trial) => Promise<unknown>) {
  const { state, now } = await deployedUpTo(live);
  const trial = new Trial(1, structuredClone(state), now);
  await trial.world.run([story(trial)]);
  const { engine, log } = trial;
  const images = describe(engine.state.services.map(({ Spec }) => Spec));
  return { violations: check(trial, { version: live }), records: recordsIn(engine.state), images, log };
}

async function trialOf({ live }: Scenario, seed: number): Promise<Trial> {
  const { state, now } = await deployedUpTo(live);
  const trial = new Trial(seed, structuredClone(state), now);
  trial.lossRate = seed % 2 === 1 ? 0 : trial.world.pick([0.03, 0.1]);
  trial.editsLeft = 3;
  return trial;
}

const starts: { state: State; now: number }[] = [];

async function deployedUpTo(version: number) {
  if (starts[version]) return starts[version];
  const { state, now } = version > 0 ? await deployedUpTo(version - 1) : { state: emptyState(), now: 1_000 };
  const trial = new Trial(1, structuredClone(state), now);
  await trial.world.run([trial.run(`earlier-${version}`, { is: 'plan', version })]);
  if (trial.runs[0].exit !== 0) throw new Error(`a deploy with no fault has failed:\n${trial.log.join('\n')}`);
  return (starts[version] = { state: trial.engine.state, now: trial.world.now + 60_000 });
}
