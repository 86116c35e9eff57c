// Judges a run of atomic deploys: no two overlap, and each exit code tells the truth about what the cluster holds.

export interface Deploy {
  /** Also the name of its release, which every object that it writes carries. */
  id: string;
  /** One of its objects cannot run. */
  bad: boolean;
  planned?: boolean;
  fault?: string;
  /** Each object's release when its command was about to start, under the lock. Absent if it never started. */
  before?: string[];
  /** When the upstream applied each of its writes to those objects, the undo's included. */
  applied: { start: number; end: number }[];
  exit: number;
  output: string;
}

/** The lock was lost, the undo is incomplete, or it was killed: then any object may hold either release. */
const PROMISES_NOTHING = new Set([4, 5, 137]);

/** `deploys` are in the order in which their commands started. `final` is each object's release after the last. */
export function checkDeploys(deploys: Deploy[], final: string[]): string[] {
  const problems: string[] = [];
  const blame = ({ id, fault = 'no fault', exit, output }: Deploy, what: string) =>
    problems.push(`${id} (${fault}, exit ${exit}) ${what}\n${output}`);
  for (const deploy of deploys.filter(({ before }) => !before)) {
    if (deploy.exit !== 5) blame(deploy, 'never started its command, which is exit 5');
    if (deploy.applied.length > 0) blame(deploy, 'wrote without the lock');
  }

  const started = deploys.filter(({ before }) => before);
  for (const [i, deploy] of started.entries()) {
    const { id, before, exit } = deploy;
    const after = started[i + 1]?.before ?? final;
    const lastWrite = Math.max(...deploy.applied.map(({ start }) => start));
    const overtaker = started.slice(i + 1).find(({ applied }) => applied.some(({ end }) => end < lastWrite));
    if (overtaker) blame(deploy, `wrote after ${overtaker.id} had begun to`);
    if (exit === 0 && deploy.bad) blame(deploy, 'reported a release that cannot run as a success');

    const origins = originsOf(deploy, started.slice(0, i));
    const isOldOrNew = (release: string, at: number) =>
      [id, before[at], ...origins.map((each) => each[at])].includes(release);
    const isTrue = PROMISES_NOTHING.has(exit)
      ? after.every(isOldOrNew)
      : exit === 0
        ? after.every((release) => release === id)
        : origins.some((origin) => origin.join() === after.join());
    if (!isTrue) {
      blame(deploy, `found ${before.join(', ')} and left ${after.join(', ')}`);
    }
    if (!deploy.fault && exit === 5) blame(deploy, 'lost its lock for no reason');
  }
  return problems;
}

/** Where its undo may go. It takes over the interrupted deploys just before it, unless one was whole and healthy. */
function originsOf({ before, applied }: Deploy, earlier: Deploy[]): string[][] {
  const last = earlier.at(-1);
  if (!last || !PROMISES_NOTHING.has(last.exit)) return [before];
  // After exit 4 the record may have ended, and a deploy that wrote nothing may never have read it.
  const mayStay = last.exit === 4 || applied.length === 0 || (!last.bad && before.every((each) => each === last.id));
  return [...(mayStay ? [before] : []), ...originsOf(last, earlier.slice(0, -1))];
}
