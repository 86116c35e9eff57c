// Runs a deploy's command, again after a conflict, and watches its rollouts meanwhile.
import { anyOf, sleep } from '../abort.ts';
import type { Tracked } from './contract.ts';
import { type Deps, quietly } from './deps.ts';
import type { Journal } from './journal.ts';
import { type Exit, isAwaited } from './report.ts';
import { describeVerdict, subjectOf, type Verdict } from './verdicts.ts';
import { awaitRollouts, type Rollout } from './wait.ts';

/** Before a retry, so that pipelines which collided do not collide again. It doubles with each retry, up to the second. */
const RETRY_PAUSE_MS = { first: 250, most: 4_000 };
/** Most commands have ended by then, and cost no extra read. */
const WATCH_AFTER_MS = 2_000;
const JOURNAL_POLL_MS = 1_000;

export interface Command {
  readonly retries: number;
  /** Runs it once. `conflicted` says that one of its writes ended in a version conflict. */
  run(): Promise<{ readonly exit: Exit; readonly conflicted: boolean; readonly wasRefused?: boolean }>;
  /** The same, counting the writes of its plan. */
  hasConflicted?(): boolean;
  /** Why it cannot be run again, if that is so. */
  cannotRepeat(): string | undefined;
}

export async function runWithRetries(command: Command, stop: AbortSignal, { clock, progress }: Deps): Promise<Exit> {
  const { retries } = command;
  for (let retry = 1; ; retry++) {
    const { exit, conflicted, wasRefused } = await command.run();
    if (typeof exit !== 'number' || (exit === 0 && !wasRefused) || !conflicted || retry > retries || stop.aborted)
      return exit;
    const obstacle = command.cannotRepeat();
    const next = obstacle
      ? `it is not run again, since ${obstacle}`
      : `running it again (retry ${retry} of ${retries})`;
    progress.say(`the command failed after a version conflict; ${next}`);
    if (obstacle) return exit;
    await sleep(clock, clock.random() * Math.min(RETRY_PAUSE_MS.first * 2 ** retry, RETRY_PAUSE_MS.most), stop);
    if (stop.aborted) return exit;
  }
}

/**
 * A CLI that waits for its own rollout may wait for ever, and would hold the lock. So it is told when the rollout has
 * failed. Resolves to what was seen, when `ended` fires.
 */
export async function watchMeanwhile(journal: Journal, ended: AbortSignal, deps: Deps): Promise<Rollout<Tracked>[]> {
  const { capMs } = journal.options;
  const known = (): Tracked[] => journal.changes().filter(isAwaited);
  const onFailure = (change: Tracked, verdict: Verdict): void =>
    journal.dismiss(change, `${subjectOf(change)}: ${describeVerdict(verdict)}`);
  let rollouts: Rollout<Tracked>[] = [];
  await sleep(deps.clock, WATCH_AFTER_MS - JOURNAL_POLL_MS, ended);
  while (!ended.aborted) {
    const changes = known();
    const isSame = (latest: readonly Tracked[]): boolean =>
      latest.length === changes.length && latest.every((change, at) => change === changes[at]);
    // A command that is still writing waits for no rollout, and reading every object after each write would slow it.
    await sleep(deps.clock, JOURNAL_POLL_MS, ended);
    if (ended.aborted || !isSame(known())) continue;
    const outdated = anyOf([ended]);
    const waiting = awaitRollouts(changes, { capMs, stops: [outdated.signal], onFailure }, quietly(deps));
    do await sleep(deps.clock, JOURNAL_POLL_MS, ended);
    while (!ended.aborted && isSame(known()));
    outdated.abort();
    rollouts = await waiting;
  }
  return rollouts;
}
