// What every refusal of the sidecar's own must look like, and a cap on its memory.
import { expect } from 'vitest';
import { must } from '../../lab/index.ts';
import type { Single } from '../../robustness/stands/single.ts';
import { type Answer, grpcStatus } from '../../robustness/traffic/transport.ts';

/** The cap that docs/limits.md names for the default limits. */
export const CAP_MIB = 512;
/** Node sizes its heap like this by itself in a container of that size. */
const HEAP = { NODE_OPTIONS: `--max-old-space-size=${CAP_MIB / 2}` };

/** Starts a sidecar that dies if it takes more than the cap. */
export async function capped(start: (flags: string[], env: object) => Promise<Single>, flags: string[] = []) {
  const single = await start(flags, HEAP);
  await must('prlimit', ['--pid', String(single.sidecar.pid), `--data=${CAP_MIB * 2 ** 20}`]);
  return single;
}

/** In the API's own error shape, naming its cause, and nothing that a client would take for a conflict. */
export function expectRefusal({ dialect }: Single, answer: Answer, [status, code]: number[], cause: string) {
  let text = answer.body.toString();
  if (dialect.protocol === 'http') expect(answer.status, text).toBe(status);
  else expect(grpcStatus(answer)).toMatchObject({ code });
  if (dialect.protocol !== 'http') text = grpcStatus(answer).text;
  if (dialect.front === 'docker') text = JSON.parse(text).message;
  expect(text).toMatch(/^specgate: /);
  expect(text).toContain(cause);
  expect(dialect.verdict(answer)).toBe('unsent');
}

export async function expectOthersCarryOn({ dialect, write, create, member }: Single) {
  expect(dialect.verdict(await write(await create(), { a: 'other' }))).toBe('applied');
  expect(member.errors()).toEqual([]);
}
