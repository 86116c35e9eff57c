// `specgate explain NAME`: finds what the name stands for, and prints what its releases, its cluster and a sidecar know.
import { type Explainable, type Explanation, printedName, REMOVED } from '../../clusters/explanation.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { RELEASE } from '../flags/release.ts';
import { EXPLAIN } from '../flags/table.ts';
import { print, printable } from '../terminal.ts';
import { askEach, connect } from './connections.ts';
import { readHistory, removedIn, withRecords } from './explain-records.ts';
import { type Stored, storedIn, withRelease } from './explain-release.ts';
import { report } from './explain-report.ts';
import { problemsOf, type Story } from './explain-story.ts';
import { logLinesFor } from './release-setup.ts';

const FORMAT = 1;
const TIMEOUT_MS = 20_000;
const MAX_CANDIDATES = 20;
/** A shorter word that begins some id is more likely a mistyped name. */
const MIN_ID_PREFIX = 4;
const NO_SIDECAR = 'for more authors and refused writes, give --admin-listen URL of a sidecar with --history';

export async function explain(values: Values, typed: string): Promise<number> {
  const name = typed.trim().normalize();
  if (name === '') throw new UsageError('type `specgate explain NAME`, with the name of a service, a stack or a job');
  const asJson = values.get(EXPLAIN.json);
  const admin = values.get(EXPLAIN.sidecar);
  const logLines = logLinesFor(values.get(RELEASE.logs), values.env);
  const clusters = await connect(values);
  const [{ found: subjects, failures: unasked }, releases] = await Promise.all([
    askEach(clusters, (cluster) => cluster.findSubjects(name, AbortSignal.timeout(TIMEOUT_MS))),
    storedIn(clusters),
  ]);
  const failures = unasked.map(
    ({ reached, message }) => `cannot ask ${reached.definition.cluster} at ${reached.url}: ${message}`,
  );
  const { stored } = releases;
  const locks = [...new Set(stored.map(({ history }) => history.name))].map((each) => gone('release', each));
  let found = best(name, subjects, locks);
  // A cluster that did not answer may still have it.
  if (found.length === 0 && failures.length === 0) {
    const removed = await (admin ? findRemoved(admin.url, name) : Promise.resolve([])).catch((error: Error) => {
      failures.push(`cannot ask the sidecar at ${admin?.url}: ${error.message}`);
      return [];
    });
    const written = new Map(stored.flatMap(({ members }) => members).map((each) => [each.name, each.kind]));
    found = best(
      name,
      removed,
      [...written].map(([each, kind]) => gone(kind, each)),
    );
  }
  const [subject, ...others] = found;
  if (!subject) {
    await print(process.stderr, [
      ...failures.map((text) => `specgate: ${text}`),
      ...notFound([...subjects, ...locks], name, failures),
    ]);
    return 1;
  }
  if (others.length > 0)
    throw new UsageError(printable(`"${name}" is ambiguous; type ${[subject, ...others].map(label).join(' or ')}`));

  let objects = await explainOne(subject, logLines);
  const gaps = [
    ...failures,
    ...releases.gaps.filter(({ reached }) => !unasked.some((each) => each.reached === reached)).map(({ text }) => text),
  ];
  if (admin) objects = await withSidecar(objects, subject, admin.url, gaps);
  const namesakes = stored.filter(({ history }) => history.name === subject.name && subject.kind !== 'service');
  for (const each of namesakes) objects.push(...(await otherMembers(each, objects, subjects, logLines)));
  if (objects.length === 0 && (subject.kind === 'service' || subject.kind === 'job'))
    objects.push({ kind: subject.kind, id: subject.name, name: subject.name, ...REMOVED });

  const told = await withRelease(objects, namesakes, releases, logLines);
  if (!admin && !told.release) gaps.push(NO_SIDECAR);
  const story = { subject, ...told, gaps };
  await print(process.stdout, asJson ? JSON.stringify(jsonOf(story), undefined, 2).split('\n') : report(story));
  return 0;
}

function jsonOf({ subject: { kind, name }, objects, release, next, gaps }: Story): object {
  const judged = objects.map((object) => ({
    ...object,
    problems: problemsOf(object).map(({ what, why }) => `${what}: ${why}`),
  }));
  return { format: FORMAT, kind, name, release, objects: judged, next, gaps };
}

function explainOne(subject: Explainable, logLines: number): Promise<Explanation[]> {
  return subject.explain(logLines, AbortSignal.timeout(TIMEOUT_MS)).catch((error: Error) => {
    throw new Error(printable(`cannot explain ${label(subject)}: ${error.message}`), { cause: error });
  });
}

/** The services and jobs of a release that are not among `objects` yet. `listed` saves asking for each. */
async function otherMembers(
  { reached, history, members }: Stored,
  objects: readonly Explanation[],
  listed: readonly Explainable[],
  logLines: number,
): Promise<Explanation[]> {
  const explainMember = async ({ kind, name }: Stored['members'][number]): Promise<Explanation[]> => {
    // A release leaves out the default namespace, which need not be the caller's.
    const path = history.locks.namespace?.name === 'default' ? `default/${name}` : name;
    const isIt = (each: Explainable): boolean =>
      each.kind === kind && (kind === 'job' ? each.path : each.name) === path;
    const subject = listed.find(isIt) ?? (await reached.findSubjects(path, AbortSignal.timeout(TIMEOUT_MS))).find(isIt);
    return subject ? explainOne(subject, logLines) : [{ kind, id: name, name, ...REMOVED }];
  };
  const missing = members.filter(({ name }) => !objects.some((object) => printedName(object) === name));
  return (await Promise.all(missing.map(explainMember))).flat();
}

/** Adds to `gaps` what the sidecar cannot tell. */
async function withSidecar(
  objects: Explanation[],
  { historyFilter }: Explainable,
  url: string,
  gaps: string[],
): Promise<Explanation[]> {
  try {
    const history = await readHistory(url, historyFilter, AbortSignal.timeout(TIMEOUT_MS));
    // A removed service whose name is in use again would only be in the way.
    const removed = removedIn(history).filter(({ name }) => !objects.some((object) => object.name === name));
    if (history.dropped + history.omitted > 0) gaps.push("the sidecar's older records are left out");
    if (history.records.length === 0) gaps.push(`the sidecar has no record of it since ${history.startedAt}`);
    return [...objects.map((object) => withRecords(object, history)), ...removed];
  } catch (error) {
    gaps.push(`no authors or refused writes from the sidecar at ${url}: ${(error as Error).message}`);
    return objects;
  }
}

/** A name that only records know. */
function gone(
  kind: Explainable['kind'],
  name: string,
  historyFilter: Explainable['historyFilter'] = { name },
): Explainable {
  return { kind, name, historyFilter, explain: () => Promise.resolve([]) };
}

/** What the cluster no longer has. It has nothing to add, so the whole story comes from the records. */
async function findRemoved(url: string, typed: string): Promise<Explainable[]> {
  const name = typed.replace(/^(service|stack|job)\//i, '');
  const subjects = await Promise.all(
    ['name', 'stack'].map(async (key): Promise<Explainable[]> => {
      const historyFilter = { [key]: name };
      const [removed] = removedIn(await readHistory(url, historyFilter, AbortSignal.timeout(TIMEOUT_MS)));
      if (!removed) return [];
      return [gone(key === 'stack' ? key : removed.kind, name, historyFilter)];
    }),
  );
  return subjects.flat();
}

/** By the exact name, or else in any case, or else by the start of an id. Of equal matches, an earlier group wins. */
function best(name: string, ...groups: (readonly Explainable[])[]): Explainable[] {
  const names = ({ kind, name: own, path = own }: Explainable): string[] =>
    [own, path].flatMap((each) => [each, `${kind}/${each}`, `${kind} ${each}`]);
  const tests: ((subject: Explainable) => boolean)[] = [
    (subject) => names(subject).includes(name),
    (subject) => names(subject).some((each) => each.toLowerCase() === name.toLowerCase()),
    ({ id = '' }) => name.length >= MIN_ID_PREFIX && id.startsWith(name),
  ];
  const matches = tests.flatMap((test) => groups.map((group) => group.filter((each) => !each.needs && test(each))));
  return matches.find((found) => found.length > 0) ?? [];
}

function notFound(subjects: readonly Explainable[], name: string, failures: readonly string[]): string[] {
  if (subjects.length === 0 && failures.length > 0) return [];
  const wanted = name.toLowerCase();
  const similar = subjects.filter(
    ({ name: other }) => other.toLowerCase().includes(wanted) || wanted.includes(other.toLowerCase()),
  );
  const candidates = similar.length > 0 ? similar : subjects;
  const hidden = candidates.length - MAX_CANDIDATES;
  return [
    `specgate: found no service, stack, job or release "${name}"${candidates.length > 0 ? '. There are:' : ''}`,
    ...candidates.slice(0, MAX_CANDIDATES).map((subject) => `  ${label(subject)}`),
    ...(hidden > 0 ? [`  and ${hidden} more`] : []),
  ];
}

function label({ kind, name, needs }: Explainable): string {
  return `${kind}/${name}${needs ? ` (with ${needs})` : ''}`;
}
