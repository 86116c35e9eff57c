// What every refusal of the sidecar's own must look like, and a cap on its memory.
import { expect } from 'vitest';
import { must, type Sidecar, usage } from '../../lab/index.ts';
import type { Single, Start } from '../../lab/guarded-cluster/single.ts';
import { type Answer, grpcStatus } from '../../lab/client-drivers/transport.ts';
import { watchLivez } from './livez.ts';

// An HTTP status and a gRPC code.
export const TOO_LARGE = [413, 8];
export const BUSY = [503, 8];
export const TIMED_OUT = [503, 14];
export const NO_REPLY = [504, 4];

/** The cap that docs/configuration.md names for the default limits. */
export const CAP_MIB = 512;
/** Node sizes its heap like this by itself in a container of that size. */
export const HEAP = { NODE_OPTIONS: `--max-old-space-size=${CAP_MIB / 2}` };

/** Starts a sidecar that dies if it takes more than the cap. */
export async function capped(start: Start, flags: string[] = []) {
  const single = await start(flags, HEAP);
  await must('prlimit', ['--pid', String(single.sidecar.pid), `--data=${CAP_MIB * 2 ** 20}`]);
  return single;
}

/** Resolves to the function that checks the sidecar's memory and its answers to /livez since. */
export async function capAndWatch({ pid }: Sidecar, adminUrl: string) {
  await must('prlimit', ['--pid', String(pid), `--data=${CAP_MIB * 2 ** 20}`]);
  const checkLivez = await watchLivez(adminUrl, pid);
  return async () => {
    const figures = { peakMiB: usage(pid).peakMiB, ...(await checkLivez()) };
    console.log(figures);
    expect(figures.peakMiB).toBeLessThan(CAP_MIB);
  };
}

/** In the API's own error shape, and naming its cause. */
export function expectError({ driver }: Single, answer: Answer, [status, code]: number[], cause: string) {
  let text = answer.body.toString();
  if (driver.protocol === 'http') expect(answer.status, text).toBe(status);
  else expect(grpcStatus(answer)).toMatchObject({ code });
  if (driver.protocol !== 'http') text = grpcStatus(answer).text;
  if (driver.front === 'docker') text = JSON.parse(text).message;
  expect(text).toMatch(/^specgate: /);
  expect(text).toContain(cause);
}

/** It also says that nothing was sent, and is nothing that a client would take for a conflict. */
export function expectRefusal(single: Single, answer: Answer, codes: number[], cause: string) {
  expectError(single, answer, codes, cause);
  expect(single.driver.verdict(answer)).toBe('unsent');
}

export async function expectOthersCarryOn({ driver, write, create, member, sidecar }: Single) {
  expect(driver.verdict(await write(await create(), { a: 'other' }))).toBe('applied');
  expect(member.errors()).toEqual([]);
  expect(usage(sidecar.pid).peakMiB).toBeLessThan(CAP_MIB);
}
