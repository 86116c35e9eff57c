// What a fault is, and how one finds a write to hit.
import { waitFor } from '../index.ts';
import type { Random } from '../random.ts';
import type { Cluster } from './cluster.ts';
import type { Send } from './history.ts';
import type { Member } from './member.ts';
import type { Hooks } from './tap.ts';

export type Fault = (scene: { cluster: Cluster; member: Member; random: Random }) => Promise<boolean>;

const HIT_TIMEOUT_MS = 5_000;

export async function hooked<T>({ taps }: Pick<Member, 'taps'>, hooks: Hooks, until: () => Promise<T>) {
  for (const tap of taps) tap.hooks = hooks;
  return until().finally(() => taps.forEach((tap) => (tap.hooks = {})));
}

/** Acts once, at that moment of the next write that the member's sidecar sends. */
export async function midWrite(
  member: Member,
  moment: keyof Hooks,
  act: (send: Send) => unknown,
  when: (send: Send) => boolean = () => true,
) {
  let acting: Promise<unknown>;
  const hook = (send?: Send) =>
    send && acting === undefined && when(send) ? (acting = Promise.resolve(act(send))) : undefined;
  await hooked(member, { [moment]: hook }, () =>
    waitFor('a write', () => acting !== undefined, HIT_TIMEOUT_MS).catch(() => {}),
  );
  await acting;
  return acting !== undefined;
}
