// A deploy's progress on stderr: live lines on a terminal, and in a CI log one plain line at each change.
import type { Progress } from '../../release/contract.ts';
import { printable } from '../terminal.ts';

/** The rest of a short terminal is left for the command's own last lines. */
const SPARE_ROWS = 4;

export async function createProgress(env: NodeJS.ProcessEnv): Promise<Progress> {
  // A terminal that was closed must not end the process in the middle of an undo.
  process.stderr.on('error', () => undefined);
  const isLive = process.stderr.isTTY && env.TERM !== 'dumb' && !env.CI;
  return isLive ? liveProgress() : plainProgress();
}

function plainProgress(): Progress {
  const say = (...lines: string[]): void => void process.stderr.write(`${format(lines)}\n`);
  const status = (subject: string, text: string): void => say(`${subject}: ${text}`);
  return { say, update: status, finish: status };
}

async function liveProgress(): Promise<Progress> {
  const { createLogUpdate } = await import('log-update');
  const screen = createLogUpdate(process.stderr, { showCursor: true });
  const underWay = new Map<string, string>();
  const draw = (): void => {
    const lines = [...underWay].map(([subject, status]) => `  ${printable(`${subject}: ${status}`)}`);
    const room = Math.max(1, (process.stderr.rows || 24) - SPARE_ROWS);
    if (lines.length > room) lines.splice(room, lines.length, `  and ${lines.length - room} more`);
    if (lines.length > 0) screen(lines.join('\n'));
  };
  const say = (...lines: string[]): void => {
    screen.persist(format(lines));
    draw();
  };
  return {
    say,
    update(subject, status) {
      underWay.set(subject, status);
      draw();
    },
    finish(subject, status) {
      underWay.delete(subject);
      say(`${subject}: ${status}`);
    },
  };
}

function format(lines: readonly string[]): string {
  return lines.map((line) => `specgate: ${printable(line)}`).join('\n');
}
