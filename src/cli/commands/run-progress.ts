// A deploy's progress on stderr: live lines on a terminal, and in a CI log one plain line at each change.
import { LRUCache } from 'lru-cache';
import type { Progress } from '../../release/contract.ts';
import { stderr } from '../stderr.ts';
import { formatLines, isInteractive, printable, say } from '../terminal.ts';

/** The rest of a short terminal is left for the command's own last lines. */
const SPARE_ROWS = 4;
/** A log is told this seldom that tasks keep failing in the same way. */
const REPEAT_MS = 30_000;
const MAX_REMEMBERED = 1_000;
const TASK_ID = /\((task|allocation) \w+/;

export async function createProgress(env: NodeJS.ProcessEnv): Promise<Progress> {
  // A terminal that `script` or `docker run -t` makes may have no size, and text wrapped to no columns is lost.
  return isInteractive(env) && env.TERM !== 'dumb' && process.stderr.columns > 0 ? liveProgress() : plainProgress();
}

/** A status is soon out of date, so it is dropped while the reader is behind. */
function plainProgress(): Progress {
  const finish = (subject: string, status: string): void => say(`${subject}: ${status}`);
  const recent = new LRUCache<string, true>({ max: MAX_REMEMBERED, ttl: REPEAT_MS });
  const update = (subject: string, status: string): void => {
    // Each turn of a crash loop differs from the last only in the id of its task.
    const gist = `${subject}: ${status.replace(TASK_ID, '')}`;
    if (stderr.writableNeedDrain || recent.has(gist)) return;
    if (TASK_ID.test(status)) recent.set(gist, true);
    finish(subject, status);
  };
  return { say, finish, update };
}

async function liveProgress(): Promise<Progress> {
  const { createLogUpdate } = await import('log-update');
  const terminal = Object.defineProperties(stderr, {
    columns: { get: () => process.stderr.columns },
    rows: { get: () => process.stderr.rows },
  });
  const screen = createLogUpdate(terminal, { showCursor: true });
  const underWay = new Map<string, string>();
  const draw = (): void => {
    const lines = [...underWay].map(([subject, status]) => `  ${printable(`${subject}: ${status}`)}`);
    const room = Math.max(1, (process.stderr.rows || 24) - SPARE_ROWS);
    if (lines.length > room) lines.splice(room, lines.length, `  and ${lines.length - room} more`);
    if (lines.length > 0 && !stderr.writableNeedDrain) screen(lines.join('\n'));
  };
  const persist = (...lines: string[]): void => {
    screen.persist(formatLines(lines));
    draw();
  };
  return {
    say: persist,
    update(subject, status) {
      underWay.set(subject, status);
      draw();
    },
    finish(subject, status) {
      underWay.delete(subject);
      persist(`${subject}: ${status}`);
    },
  };
}
