// What each part of the demo is made of, and how it prints.
import type { Need } from '../lab/index.ts';

export interface Part {
  name: string;
  needs: Need[];
  /** Throws if anything turns out other than it says. Returns the shell lines that point a CLI at what it started. */
  play(): Promise<string>;
}

export function heading(text: string) {
  console.log(`\n${text}`);
}

/** Prints a command with its outcome, and the last line of its errors if it failed. */
export function show(command: string, { code, stderr }: { code: number; stderr: string }, note = '') {
  console.log(`  $ ${command}`);
  if (code !== 0) console.log(`  ${stderr.trim().split('\n').at(-1)}`);
  console.log(`  => exit ${code}${note && `, ${note}`}`);
}
