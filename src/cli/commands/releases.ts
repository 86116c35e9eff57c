// `specgate releases [NAME [REV]]`: the names that have releases, the revisions of one, or what one revision changed.
import type { Values } from '../../settings/setting.ts';
import { RELEASE } from '../flags/release.ts';
import { JSON_OUTPUT } from '../flags/table.ts';
import { print, printable, say } from '../terminal.ts';
import { askEach, connect } from './connections.ts';
import { homesOf, type Located, noSuchName, parseRelease } from './histories.ts';
import { logLinesFor } from './release-setup.ts';
import { describeEntry, nameTable, revisionTable } from './releases-text.ts';
import { entriesOf, listHistories, standingOf, viewOf } from './releases-view.ts';

export async function releases(values: Values, args: readonly string[]): Promise<number> {
  const wanted = args.length > 0 ? parseRelease(args, 'releases [NAME [REV]]') : undefined;
  const asJson = values.get(JSON_OUTPUT);
  const logLines = logLinesFor(values.get(RELEASE.logs), values.env);
  const { found: all, failures } = await askEach(await connect(values), ({ cluster }) => listHistories(cluster, say));
  for (const { reached, message } of failures) say(`cannot list the releases at ${reached.url}: ${message}`);
  const isComplete = failures.length === 0;
  const show = (json: object, lines: () => string[]): Promise<void> =>
    print(process.stdout, asJson ? JSON.stringify({ format: 1, ...json }, undefined, 2).split('\n') : lines());

  if (!wanted) {
    const newest = async (located: Located) => ({
      name: located.history.name,
      ...(await entriesOf(await standingOf(located, []), 0, 1)).at(-1),
    });
    const names = await Promise.all(all.map(newest));
    await show({ names: names.map(({ objects: _objects, ...rest }) => rest) }, () => nameTable(names));
    if (names.length === 0 && isComplete)
      say('no release is stored; `specgate run --atomic` stores one with each deploy');
    return isComplete ? 0 : 1;
  }
  const { name, revision } = wanted;
  const named = all.filter(({ history }) => history.name === name);
  if (named.length === 0) throw new Error(printable(noSuchName(name, all)));
  const views = await Promise.all(
    (await homesOf(named)).map(async (home) => viewOf(await standingOf(home, named), logLines)),
  );
  const entries = views.flatMap((view) => view.entries);
  if (revision === undefined) {
    const [{ live, drift } = {}] = views.length === 1 ? views : [];
    await show({ name, releases: entries, live, drift }, () => views.flatMap((view) => revisionTable(name, view)));
    return isComplete ? 0 : 1;
  }
  const chosen = entries.filter((entry) => entry.revision === revision);
  if (chosen.length === 0)
    throw new Error(
      printable(
        `${JSON.stringify(name)} has no readable revision ${revision}; there are ${entries.map((entry) => entry.revision).join(', ') || 'none'}`,
      ),
    );
  await show({ name, releases: chosen }, () => chosen.flatMap((entry) => describeEntry(name, entry)));
  return 0;
}
