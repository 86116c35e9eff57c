// `specgate recover NAME`: finishes or undoes the release of that name whose `run` has died.
import type { Deps } from '../../release/deps.ts';
import type { History } from '../../release/history.ts';
import { recover } from '../../release/recover.ts';
import type { Exit } from '../../release/report.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { runActor } from '../flags/config.ts';
import { readReleaseOptions, type ReleaseOptions } from '../flags/release.ts';
import { printable, say } from '../terminal.ts';
import { LIST_MS, noSuchName, parseRelease } from './histories.ts';
import { logLinesFor } from './release-setup.ts';
import { listenForStops } from './run-stops.ts';
import { historiesIn, releaseIn, withWriting, type Writing } from './writing.ts';

export function recoverCommand(values: Values, args: readonly string[]): Promise<number> {
  if (args.length !== 1) throw new UsageError('type `specgate recover NAME`; `specgate releases` shows the names');
  const { name } = parseRelease(args, 'recover NAME');
  const options = readReleaseOptions(values) as ReleaseOptions;
  return withWriting(values, async (writing, deps) => {
    const all = await historiesIn(writing);
    const named = all.filter(({ history }) => history.name === name);
    const open = named.filter(({ history }) => history.unfinished).map(({ history }) => history);
    const unfinished = open.length > 0 ? open : await lockedIn(writing, name);
    const others = all.filter(({ history }) => history.unfinished).map(({ history }) => JSON.stringify(history.name));
    // Exit 0 says that the cluster is whole, which it may not be if the name is mistyped.
    if (named.length + unfinished.length === 0 && others.length > 0)
      throw new UsageError(
        printable(
          `no release of ${JSON.stringify(name)} is stored; a release of ${[...new Set(others)].join(', ')} is running or interrupted`,
        ),
      );
    // A pipeline's last step calls this also when its first deploy ever was killed before any write.
    if (unfinished.length === 0)
      say(
        named.length > 0
          ? `no release of ${JSON.stringify(name)} is interrupted`
          : `nothing to recover: ${noSuchName(name, all)}`,
      );
    const stops = listenForStops(values.env);
    let worst: Exit = 0;
    for (const history of unfinished) {
      const { exit } = await recoverHistory(history, writing, values, { ...options, ...stops }, deps);
      worst ||= exit;
    }
    return worst;
  });
}

/** A record may still be on its way, or this manager may lag. Only a look under the lock shows that there is none. */
async function lockedIn({ clusters }: Writing, name: string): Promise<Pick<History, 'locks' | 'name'>[]> {
  const holders = await Promise.all(
    // A token for other namespaces may not read this one, and then cannot have deployed there either.
    clusters.map(({ locks }) => locks.holder(name, AbortSignal.timeout(LIST_MS)).catch(() => undefined)),
  );
  return clusters.filter((_cluster, at) => holders[at]).map(({ locks }) => ({ locks, name }));
}

export function recoverHistory(
  history: Pick<History, 'locks' | 'name'>,
  writing: Writing,
  values: Values,
  options: ReleaseOptions & ReturnType<typeof listenForStops>,
  deps: Deps,
): ReturnType<typeof recover> {
  const release = releaseIn(history, writing, { ...options, actor: runActor(values) }, deps);
  const logLines = logLinesFor(options.logLines, values.env);
  return recover(
    { ...release, install: writing.install, abandon: options.abandon, capMs: options.waitTimeoutMs, logLines },
    deps,
  );
}
