// `specgate recover NAME`: finishes or undoes the release of that name whose `run` has died.
import type { Deps } from '../../release/deps.ts';
import type { History } from '../../release/history.ts';
import { recover } from '../../release/recover.ts';
import type { Exit } from '../../release/report.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { runActor } from '../flags/config.ts';
import { readReleaseOptions, type ReleaseOptions } from '../flags/release.ts';
import { say } from '../terminal.ts';
import { noSuchName, parseRelease } from './histories.ts';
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
    const unfinished = named.filter(({ history }) => history.unfinished);
    const meant = all.find(({ history }) => history.unfinished && history.name.toLowerCase() === name.toLowerCase());
    if (named.length === 0 && meant) throw new UsageError(noSuchName(name, all));
    // A pipeline's last step calls this also when its first deploy ever was killed before any write.
    if (unfinished.length === 0)
      say(
        named.length > 0
          ? `no release of ${JSON.stringify(name)} is interrupted`
          : `nothing to recover: ${noSuchName(name, all)}`,
      );
    const stops = listenForStops(values.env);
    let worst: Exit = 0;
    for (const { history } of unfinished) {
      const { exit } = await recoverHistory(history, writing, values, { ...options, ...stops }, deps);
      worst ||= exit;
    }
    return worst;
  });
}

export function recoverHistory(
  history: History,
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
