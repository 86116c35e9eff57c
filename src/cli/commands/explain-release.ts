// What the stored releases add to `specgate explain`: the last deploy and its author, the live revision, and a safe way back.
import { type Explanation, printedName } from '../../clusters/explanation.ts';
import { equal } from '../../json/value.ts';
import type { Finished } from '../../release/history.ts';
import type { Result, Subject } from '../../release/record.ts';
import { shellWord } from '../../shell-word.ts';
import { askEach, type Reached } from './connections.ts';
import { problemsOf, type Release, type Story } from './explain-story.ts';
import { homesOf, listSignal, type Located } from './histories.ts';
import { type Drift, listHistories, standingOf, viewOf } from './releases-view.ts';

/** Nomad keeps no sign of which client wrote a job, so without a release only its author's name can tell. */
const PROVISIONER = /terraform|tofu|pulumi/i;
const NO_WAY_BACK = 'no earlier version is known to work; mend the cause and deploy again';

/** The releases of one name in one place. */
export interface Stored extends Located {
  readonly reached: Reached;
  /** The services and jobs that it holds, or that its last deploy wrote to. */
  readonly members: readonly { readonly kind: 'service' | 'job'; readonly name: string }[];
}

export interface Releases {
  readonly stored: readonly Stored[];
  /** What could not be read. */
  readonly gaps: readonly { readonly reached: Reached; readonly text: string }[];
}

export async function storedIn(clusters: readonly Reached[]): Promise<Releases> {
  const gaps: Releases['gaps'][number][] = [];
  const { found: stored, failures } = await askEach(clusters, async (reached) => {
    const all = await listHistories(reached.cluster, (text) => gaps.push({ reached, text }), true);
    return Promise.all(all.map(async (each) => ({ ...each, reached, members: await membersOf(each) })));
  });
  for (const { reached, message } of failures)
    gaps.push({ reached, text: `cannot read the releases at ${reached.url}: ${message}` });
  return { stored, gaps };
}

async function membersOf({ history }: Located): Promise<Stored['members']> {
  const signal = listSignal();
  const { objects = [], results = [] } = (await history.last(signal))?.ended ?? {};
  const open = (history.unfinished && (await history.read(history.unfinished, signal))) ?? [];
  const all: Subject[] = [...objects, ...results, ...open.filter((event) => event.is === 'intent')];
  const members = all.flatMap(({ kind, name }) =>
    kind === 'service' || kind === 'job' ? [{ kind, name } as const] : [],
  );
  return [...new Map(members.map((each) => [each.name, each])).values()].sort((a, b) => a.name.localeCompare(b.name));
}

/** `namesakes` have the name that was asked about, so any deploy of theirs counts, and not only one of `objects`. */
export async function withRelease(
  objects: readonly Explanation[],
  namesakes: readonly Stored[],
  { stored, gaps }: Releases,
  logLines: number,
): Promise<Pick<Story, 'objects' | 'release' | 'next'>> {
  const isOurs = ({ kind, name }: Subject): boolean =>
    objects.some((object) => object.kind === kind && printedName(object) === name);
  const holders = stored.filter((each) => namesakes.includes(each) || each.members.some(isOurs));
  const lastOf = async (name: string): Promise<{ release: Release; finished: readonly Finished[] }[]> => {
    const named = stored.filter(({ history }) => history.name === name);
    const read = async (home: Located): Promise<{ release: Release; finished: readonly Finished[] }[]> => {
      const { entries, finished, live, drift } = await viewOf(await standingOf(home, named), logLines);
      const entry = entries.findLast((each) => namesakes.includes(home as Stored) || each.objects.some(isOurs));
      const [own, running] = [entry?.revision, live].map((n) => finished.find(({ revision }) => revision.number === n));
      const deployed = running && { by: running.begun.actor, time: running.begun.time };
      const facts = { endedAt: own?.ended.time, live, deployed, drift: drift.filter(isOurs) };
      return entry ? [{ release: { name, ...entry, ...facts }, finished }] : [];
    };
    return (await Promise.all((await homesOf(named)).map(read))).flat();
  };
  const found = await Promise.all([...new Set(holders.map(({ history }) => history.name))].map(lastOf));
  const newestFirst = found.flat().sort((a, b) => (b.release.time ?? '').localeCompare(a.release.time ?? ''));
  const { release, finished = [] } = newestFirst[0] ?? {};

  // A release can fail for a cause that no task of the object shows, so only its record knows which spec was good.
  const isHeld = (object: Explanation): boolean =>
    holders.some(({ members }) => members.some(({ name }) => name === printedName(object)));
  const told = objects.map((object): Explanation => {
    const rollback = isHeld(object)
      ? { detail: 'it has releases, so `specgate rollback` is the way back' }
      : gaps.some(({ reached }) => (reached.definition.cluster === 'Nomad') === (object.kind === 'job'))
        ? { detail: 'no way back is known to be safe, since the releases cannot be read' }
        : object.rollback;
    return { ...withAuthors(object, finished), rollback };
  });
  const unheld = told.filter((object) => object.health === 'failing' && !isHeld(object));
  return {
    objects: told,
    release: release && withLogs(release, told),
    next: [
      ...new Set([
        ...(release ? adviceOn(release, finished, told.filter(isHeld)) : []),
        ...unheld.flatMap(({ rollback: { command, detail } }) => (command ? `\`${command}\` restores ${detail}` : [])),
        ...(unheld.some(({ rollback }) => !rollback.command) ? [NO_WAY_BACK] : []),
      ]),
    ],
  };
}

/** A change that was made while a release wrote to the object is that release's, unless it is an autoscaler's. */
function withAuthors(object: Explanation, finished: readonly Finished[]): Explanation {
  const resultIn = ({ ended }: Finished): Result | undefined =>
    ended.results.find(({ name, action }) => name === printedName(object) && action !== 'unchanged');
  const writers = finished.filter(resultIn);
  const timeline = object.timeline.map((entry) => {
    const { time = '', kind, refusal } = entry;
    const writer = writers.find(({ begun, ended }) => begun.time <= time && time <= ended.time);
    if (!writer || refusal || kind === 'scale' || kind === 'status only') return entry;
    const note = `${kind === 'rollback' && writer.ended.status !== 'deployed' ? 'undo of ' : ''}revision ${writer.revision.number}`;
    return { ...entry, by: entry.by ?? writer.begun.actor, note };
  });
  const isProvisioned =
    writers.map(resultIn).some((result) => result?.byProvisioner) ||
    timeline.some(({ by = '' }) => PROVISIONER.test(by));
  return { ...object, timeline, terraform: isProvisioned ? object.terraform : undefined };
}

/** A record on Nomad holds no lines. The object's own are the release's, unless something has failed since. */
function withLogs(release: Release, objects: readonly Explanation[]): Release {
  const linesOf = (name: string): readonly string[] | undefined => {
    const object = objects.find((each) => printedName(each) === name);
    return object && problemsOf(object, release).every(({ isRefusal }) => isRefusal) ? object.logs : undefined;
  };
  const results = release.objects.map((each) =>
    each.cause ? { ...each, logs: each.logs ?? linesOf(each.name) } : each,
  );
  return { ...release, objects: results };
}

function adviceOn(release: Release, finished: readonly Finished[], objects: readonly Explanation[]): string[] {
  const { status, live, drift, adoptedBy } = release;
  const name = shellWord(release.name);
  if (status === 'running') return [];
  if (status === 'interrupted' && !adoptedBy) return [`\`specgate recover ${name}\` finishes it or undoes it`];
  const failing = objects.filter(({ health }) => health === 'failing').map(printedName);
  // A migration that failed keeps its spec, and no rollback would run an earlier one.
  const ranOnce = release.objects.flatMap((each) => (status === 'undone' && each.undo === 'one-shot' ? each.name : []));
  const broken = [
    ...failing.filter((each) => !ranOnce.includes(each)),
    ...release.objects.flatMap((each) => (each.problem && each.kind !== 'variable' ? each.name : [])),
  ];
  const unset = release.objects.flatMap(({ kind, problem, name: path }) =>
    problem && kind === 'variable' ? path : [],
  );
  if (unset.length > 0 && broken.length === 0)
    return [`no release holds a variable's items, so check these by hand: ${unset.join(', ')}`];
  if (broken.length === 0)
    return status === 'undone' ? ['nothing is left to undo; mend the cause and deploy again'] : [];
  // A rollback changes only what releases have changed, so it would not take back an edit by hand.
  const isEdited = ({ name: edited, changed = [] }: Drift): boolean =>
    failing.includes(edited) && changed.some((path) => !/\.(Count|Replicas)$/.test(path));
  if (status !== 'failed' && drift.some(isEdited))
    return [`it was changed outside a release; deploy the files of revision ${live} again`];
  const target = wayBack(finished, broken);
  if (!target) return [NO_WAY_BACK];
  const { revision, begun } = target;
  // A hotfix may lie in the fields that the rollback would set.
  const caution = drift.length > 0 ? '; add `--dry-run` first, to see which edits by hand it would reset' : '';
  return [`\`specgate rollback ${name} ${revision.number}\` restores what ${begun.actor} deployed${caution}`];
}

/** The newest revision that was deployed, against which nothing has come up, and in which a broken object differs. */
function wayBack(finished: readonly Finished[], broken: readonly string[]): Finished | undefined {
  const now = new Map(finished.at(-1)?.ended.objects.map((object) => [object.key, object]));
  // Someone has rolled back from it, or a rollback to it has failed.
  const isDiscredited = (number: number): boolean =>
    finished.some(({ revision, begun: { rollbackTo = Infinity }, ended }) =>
      rollbackTo === number ? ended.status !== 'deployed' : rollbackTo < number && number < revision.number,
    );
  return finished.findLast(({ revision, ended }, at) => {
    const written = ended.objects.filter(({ key, spec, isOneShot }) => !isOneShot && !equal(spec, now.get(key)?.spec));
    return (
      ended.status === 'deployed' &&
      !isDiscredited(revision.number) &&
      written.some(({ key, name }) => broken.includes(name) && now.has(key)) &&
      written.every(({ key }) => hasPassed(key, finished.slice(0, at + 1)))
    );
  });
}

/** A deployed revision also holds what a failed one could not undo, and any bystander that was down. */
function hasPassed(key: string, finished: readonly Finished[]): boolean {
  const stayed = finished.flatMap(({ ended }) =>
    ended.results.filter((result) => result.key === key && (ended.status === 'deployed' || result.undo === 'left')),
  );
  const { cause, undo } = stayed.at(-1) ?? {};
  return cause === undefined && undo === undefined;
}
