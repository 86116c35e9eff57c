// What the CLI prints. Much of it was chosen by others, such as a name or a task's error, and must not steer the terminal.
import { stderr } from './stderr.ts';

/** Control characters, line breaks and the marks that reverse the direction of text become spaces. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu, ' ');
}

export function say(...lines: string[]): void {
  stderr.write(`${formatLines(lines)}\n`);
}

export function formatLines(lines: readonly string[]): string {
  return lines.map((line) => `specgate: ${printable(line)}`).join('\n');
}

/** Jenkins, Azure Pipelines and TeamCity do not set `CI`. */
export function isCi(env: NodeJS.ProcessEnv): boolean {
  if (env.CI) return !/^(false|0)$/i.test(env.CI);
  return ['GITHUB_ACTIONS', 'JENKINS_URL', 'TF_BUILD', 'TEAMCITY_VERSION'].some((name) => env[name]);
}

/** Whether a person reads stderr as it is written. */
export function isInteractive(env: NodeJS.ProcessEnv): boolean {
  return process.stderr.isTTY && !isCi(env);
}

/** Waits until the text is written, since the process exits next and a pipe may be full. */
export function print(stream: NodeJS.WriteStream, lines: readonly string[]): Promise<void> {
  const text = lines.map((line) => `${printable(line)}\n`).join('');
  // A reader such as `head` may close the pipe early.
  stream.on('error', () => undefined);
  return new Promise((resolve) => stream.write(text, () => resolve()));
}
