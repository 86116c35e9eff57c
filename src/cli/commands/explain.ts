// `specgate explain NAME`: finds what the name stands for, asks its cluster and a sidecar, and prints what they know.
import type { Explainable, Explanation } from '../../clusters/explanation.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { EXPLAIN } from '../flags/table.ts';
import { print, printable } from '../terminal.ts';
import { connect, type Reached } from './connections.ts';
import { readHistory, removedIn, withRecords } from './explain-records.ts';
import { problemsOf, report } from './explain-report.ts';

const FORMAT = 1;
const TIMEOUT_MS = 20_000;
const MAX_CANDIDATES = 20;
/** A shorter word that begins some id is more likely a mistyped name. */
const MIN_ID_PREFIX = 4;
const NO_SIDECAR =
  'this is only what the cluster keeps. For authors and refused writes, give --admin-listen URL of a sidecar with --history';

export async function explain(values: Values, typed: string): Promise<number> {
  const name = typed.trim();
  if (name === '') throw new UsageError('type `specgate explain NAME`, with the name of a service, a stack or a job');
  const asJson = values.get(EXPLAIN.json);
  const admin = values.get(EXPLAIN.sidecar);
  const { subjects, failures } = await findSubjects(values, name);
  let found = matching(subjects, name);
  // A cluster that did not answer may still have it.
  if (found.length === 0 && failures.length === 0 && admin) {
    found = await findRemoved(admin.url, name).catch((error: Error) => {
      failures.push(`cannot ask the sidecar at ${admin.url}: ${error.message}`);
      return [];
    });
  }
  const [subject, ...others] = found;
  if (!subject) {
    await print(process.stderr, [
      ...failures.map((text) => `specgate: ${text}`),
      ...notFound(subjects, name, failures),
    ]);
    return 1;
  }
  if (others.length > 0)
    throw new UsageError(printable(`"${name}" is ambiguous; type ${[subject, ...others].map(label).join(' or ')}`));

  let objects: Explanation[] = await subject.explain(AbortSignal.timeout(TIMEOUT_MS)).catch((error: Error) => {
    throw new Error(printable(`cannot explain ${label(subject)}: ${error.message}`), { cause: error });
  });
  const gaps = [...failures];
  if (!admin) gaps.push(NO_SIDECAR);
  else {
    try {
      const history = await readHistory(admin.url, subject.historyFilter, AbortSignal.timeout(TIMEOUT_MS));
      // A removed service whose name is in use again would only be in the way.
      const removed = removedIn(history).filter((gone) => !objects.some((object) => object.name === gone.name));
      objects = [...objects.map((object) => withRecords(object, history)), ...removed];
      if (history.dropped + history.omitted > 0) gaps.push("the sidecar's older records are left out");
      if (history.records.length === 0) gaps.push(`the sidecar has no record of it since ${history.startedAt}`);
    } catch (error) {
      gaps.push(`no authors or refused writes from the sidecar at ${admin.url}: ${(error as Error).message}`);
    }
  }

  if (!asJson) await print(process.stdout, report(subject, objects, gaps));
  else {
    const judged = objects.map((object) => ({
      ...object,
      problems: problemsOf(object).map((parts) => parts.join(': ')),
    }));
    const whole = { format: FORMAT, kind: subject.kind, name: subject.name, objects: judged, gaps };
    await print(process.stdout, JSON.stringify(whole, undefined, 2).split('\n'));
  }
  return 0;
}

/** A cluster that cannot be asked is reported, and does not hide what another has. */
async function findSubjects(values: Values, name: string): Promise<{ subjects: Explainable[]; failures: string[] }> {
  const failures: string[] = [];
  const ask = (cluster: Reached): Promise<Explainable[]> =>
    cluster.findSubjects(name, AbortSignal.timeout(TIMEOUT_MS)).catch(({ message }: Error) => {
      failures.push(`cannot ask ${cluster.definition.cluster} at ${cluster.url}: ${message}`);
      return [];
    });
  const found = await Promise.all((await connect(values)).map(ask));
  return { subjects: found.flat(), failures };
}

/** What the cluster no longer has. It has nothing to add, so the whole story comes from the records. */
async function findRemoved(url: string, typed: string): Promise<Explainable[]> {
  const name = typed.replace(/^(service|stack|job)\//i, '');
  const subjects = await Promise.all(
    ['name', 'stack'].map(async (key): Promise<Explainable[]> => {
      const historyFilter = { [key]: name };
      const [removed] = removedIn(await readHistory(url, historyFilter, AbortSignal.timeout(TIMEOUT_MS)));
      if (!removed) return [];
      return [{ kind: key === 'stack' ? key : removed.kind, name, historyFilter, explain: () => Promise.resolve([]) }];
    }),
  );
  return matching(subjects.flat(), typed);
}

/** By the exact name, or else in any case, or else by the start of an id. */
function matching(subjects: readonly Explainable[], name: string): Explainable[] {
  const names = (subject: Explainable): string[] => [subject.name, `${subject.kind}/${subject.name}`];
  const tests: ((subject: Explainable) => boolean)[] = [
    (subject) => names(subject).includes(name),
    (subject) => names(subject).some((each) => each.toLowerCase() === name.toLowerCase()),
    ({ id = '' }) => name.length >= MIN_ID_PREFIX && id.startsWith(name),
  ];
  const reachable = subjects.filter(({ needs }) => !needs);
  return tests.map((test) => reachable.filter(test)).find((found) => found.length > 0) ?? [];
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
    `specgate: found no service, stack or job "${name}"${candidates.length > 0 ? '. There are:' : ''}`,
    ...candidates.slice(0, MAX_CANDIDATES).map((subject) => `  ${label(subject)}`),
    ...(hidden > 0 ? [`  and ${hidden} more`] : []),
  ];
}

function label({ kind, name, needs }: Explainable): string {
  return `${kind}/${name}${needs ? ` (with ${needs})` : ''}`;
}
