// `specgate rollback NAME [REV]`: a new atomic release whose writes come from a stored revision.
import type { Command } from '../../release/command.ts';
import { deploy } from '../../release/deploy.ts';
import { History } from '../../release/history.ts';
import { Journal } from '../../release/journal.ts';
import type { LockStore } from '../../release/lock-contract.ts';
import { EXIT_UNDO_INCOMPLETE } from '../../release/report.ts';
import { type Choice, chooseTarget, planRollback } from '../../release/rollback.ts';
import { asUsageError, UsageError, type Values } from '../../settings/setting.ts';
import { runActor } from '../flags/config.ts';
import { readReleaseOptions, type ReleaseOptions } from '../flags/release.ts';
import { print, printable, say } from '../terminal.ts';
import { showPlan } from './dry-run.ts';
import { homesOf, listSignal, type Located, noSuchName, parseRelease } from './histories.ts';
import { recoverHistory } from './recover.ts';
import { adoptingRecorder, logLinesFor, reporter, verifier } from './release-setup.ts';
import { clock } from './releases-text.ts';
import { listenForStops } from './run-stops.ts';
import { historiesIn, releaseIn, withWriting, type Writing } from './writing.ts';

/** A rival that only moves a version between our read and our write is got past by planning again. */
const RETRIES = 2;
const INTERRUPTED = 'a deploy was interrupted meanwhile, and only that is undone; to go further back, roll back again';

export function rollback(values: Values, args: readonly string[]): Promise<number> {
  const { name, revision } = parseRelease(args, 'rollback NAME [REV]');
  const options = readReleaseOptions(values) as ReleaseOptions;
  return withWriting(values, async (writing, deps) => {
    const { clusters, guard } = writing;
    const { cluster, history } = await locate(writing, name);
    const listAt = (locks: LockStore): Promise<History> => History.list(locks, name, say, listSignal());
    const choose = async (from: History): Promise<Choice> => {
      const finished = await from.finished(listSignal());
      return asUsageError('', () => chooseTarget(from, finished, revision, cluster));
    };
    const plan = (choice: Choice): ReturnType<typeof planRollback> =>
      planRollback(choice, clusters, listAt, listSignal());
    if (options.dryRun) {
      const choice = await choose(history);
      if (history.unfinished)
        say(`revision ${history.unfinished.number} has not ended, and a rollback would see to that first`);
      await print(process.stdout, [
        `A rollback of ${JSON.stringify(name)} goes to revision ${choice.target.revision.number}.`,
      ]);
      return showPlan(await plan(choice), cluster, history.locks, name);
    }

    const stops = listenForStops(values.env);
    const { unfinished } = history;
    // A wrong revision is refused before any lock is waited for.
    if (!unfinished || revision !== undefined) await choose(history);
    if (unfinished) {
      const { exit } = await recoverHistory(history, writing, values, { ...options, ...stops }, deps);
      if (exit !== 0 && exit !== EXIT_UNDO_INCOMPLETE) return exit;
      const last = await (await listAt(history.locks)).last(listSignal());
      // The recovery may have done what was asked for, and the user would be surprised to go back one more.
      const target = last?.begun.rollbackTo;
      if (revision === undefined && last?.ended.status === (target === undefined ? 'undone' : 'deployed')) {
        say(
          target === undefined
            ? `revision ${last.revision.number} is undone, so nothing is left to roll back`
            : `the interrupted rollback to revision ${target} is now complete`,
        );
        return 0;
      }
    }

    const release = releaseIn(history, writing, { ...options, stop: stops.stop, actor: runActor(values) }, deps);
    const recorder = adoptingRecorder(release, deps);
    const journal = new Journal({ ...release, store: recorder, undoes: true, capMs: options.waitTimeoutMs }, deps);
    writing.install(journal);
    const logLines = logLinesFor(options.logLines, values.env);
    let conflicts = 0;
    let hasAdopted: boolean | undefined;
    const run = async (): ReturnType<Command['run']> => {
      conflicts = guard.conflicts;
      return { exit: 0, conflicted: false };
    };
    return deploy(
      {
        journal,
        logLines,
        abandon: stops.abandon,
        command: {
          retries: RETRIES,
          run,
          hasConflicted: () => guard.conflicts > conflicts,
          cannotRepeat: () => undefined,
        },
        // Another release may have landed while the lock was waited for.
        async plan() {
          await recorder.enter();
          // What was adopted would stay beside the earlier revision. As the plan fails, it is undone.
          hasAdopted ??= recorder.events.length > 0;
          if (hasAdopted) throw new Error(INTERRUPTED);
          const choice = await choose(await listAt(history.locks));
          const { revision: target, begun } = choice.target;
          recorder.begun = { ...recorder.begun, rollbackTo: target.number, commit: begun.commit };
          deps.progress.say(
            `rolling ${JSON.stringify(name)} back to revision ${target.number}, which ${begun.actor} deployed at ${clock(begun.time)}`,
          );
          const planned = await plan(choice);
          recorder.reached = planned.reached;
          const nothing = `the cluster already has revision ${target.number} in all that releases have changed; \`specgate releases\` shows any drift`;
          return planned.writes.length + planned.refusals.length > 0
            ? planned
            : { ...planned, notes: [...planned.notes, nothing] };
        },
        verify: verifier(options.verify, values.env),
        onEnd: reporter(options.report, journal, name, logLines),
        unguarded: () => [],
        rejected: () => [],
      },
      deps,
    );
  });
}

async function locate(writing: Writing, name: string): Promise<Located> {
  const all = await historiesIn(writing);
  const [home, ...others] = await homesOf(all.filter(({ history }) => history.name === name));
  if (!home) throw new UsageError(printable(noSuchName(name, all)));
  if (others.length === 0) return home;
  const choices = [home, ...others].map(({ history: { locks } }) =>
    locks.namespace ? `NOMAD_NAMESPACE=${locks.namespace.name} with --nomad-upstream` : '--docker-upstream',
  );
  throw new UsageError(
    printable(`releases of ${JSON.stringify(name)} are stored in several places; give ${choices.join(' or ')}`),
  );
}
