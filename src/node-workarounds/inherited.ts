// At start Node forgets two things that a command under `run` should inherit: it marks open descriptors to be closed in
// a child, and it stops ignoring the signals that its parent had ignored. Both have to be worked out again.
//
// Needed on: every version. Only Linux shows enough for all of it.
// Test: test/e2e/cli/inherit.test.ts.
// Can go: when Node can start a child with the descriptors and the signal mask that it was started with itself.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { basename } from 'node:path';
import { unlessThrown } from '../unless-thrown.ts';

const FIRST_EXTRA_DESCRIPTOR = 3;
/** Node leaves a descriptor from here on as it was, and so a child has it anyway. */
const FIRST_UNMARKED_DESCRIPTOR = 16;
const ACCESS_MODE = 0o3;
const WRITE_ONLY = 0o1;
const SIGHUP_BIT = 1n;

/** The descriptors beyond stderr that this process was given, and that a child would lose. Call it before anything is opened. */
export function inheritedDescriptors(): number[] {
  const targets = new Map<number, string>();
  for (const name of unlessThrown(() => readdirSync('/proc/self/fd')) ?? []) {
    const target = unlessThrown(() => readlinkSync(`/proc/self/fd/${name}`));
    if (target && Number(name) >= FIRST_EXTRA_DESCRIPTOR) targets.set(Number(name), target);
  }
  // Node's own are its event loops' and the pipes that it has to itself, of which it holds both ends.
  const isNodes = (target: string): boolean => {
    if (!target.startsWith('pipe:')) return target.startsWith('anon_inode:');
    const modes = [...targets].filter(([, other]) => other === target).map(([fd]) => accessMode(fd));
    return new Set(modes).size > 1;
  };
  return [...targets].filter(([fd, target]) => fd < FIRST_UNMARKED_DESCRIPTOR && !isNodes(target)).map(([fd]) => fd);
}

/** Whether this process was started by `nohup`, or by a script that ignores SIGHUP. */
export function isUnderNohup(env: NodeJS.ProcessEnv): boolean {
  // bash and zsh name the program that they start in `_`, and nohup passes that on.
  if (basename(env._ ?? '') === 'nohup') return true;
  // nohup replaces a terminal on stdin with /dev/null, which it opens for writing.
  if (unlessThrown(() => readlinkSync('/proc/self/fd/0')) === '/dev/null' && accessMode(0) === WRITE_ONLY) return true;
  const parent = unlessThrown(() => readFileSync(`/proc/${process.ppid}/status`, 'utf8'));
  const ignored = /^SigIgn:\s*(\w+)/m.exec(parent ?? '')?.[1] ?? '0';
  return (BigInt(`0x${ignored}`) & SIGHUP_BIT) !== 0n;
}

function accessMode(fd: number): number {
  const info = unlessThrown(() => readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8'));
  return Number.parseInt(/^flags:\s*(\d+)/m.exec(info ?? '')?.[1] ?? '0', 8) & ACCESS_MODE;
}
