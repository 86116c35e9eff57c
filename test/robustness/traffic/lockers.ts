// A client of a state lock. It does what `terraform apply` does: lock, read the state, write it, unlock.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Run, StateBackend } from '../../lab/client-drivers/state-backends.ts';
import type { Member } from '../../lab/guarded-cluster/member.ts';
import { waitFor } from '../../lab/index.ts';
import type { Random } from '../../lab/random.ts';
import type { LockHistory } from '../validate/holders.ts';

const RECOVERY_MS = 120_000;

export interface Locker {
  backend: StateBackend;
  member: Member;
  /** It goes straight to Swift. */
  bypass: boolean;
  state: string;
  history: LockHistory;
  random: Random;
  /** Resolves when the writes that its sidecar has sent so far have reached Swift. */
  landed(): Promise<unknown>;
}

let runs = 0;

export async function applyOnce(locker: Locker) {
  const { member, history, random } = locker;
  const id = `${member.index}-${++runs}`;
  const run = await beginRun(locker).catch(() => undefined);
  const body = JSON.stringify({ ID: id, Who: 'lab' });
  const reply = await run?.('PUT', history.lock, body, { 'if-none-match': '*' }).catch(() => undefined);
  if (reply?.status === 412) history.refusals++;
  if (reply?.status < 300) {
    const start = performance.now();
    const wrote = await addToState(locker, run, id).catch(() => false);
    history.holds.push({ id, member: member.index, wrote, start, end: performance.now() });
  }
  await waitFor('a lock to be given back', () => unlock(locker), RECOVERY_MS);
  await sleep(random.between(300, 1200));
}

function beginRun({ backend, member, bypass }: Locker) {
  const { upstream, listen } = member.front(backend);
  return backend.beginRun(bypass ? upstream : listen, member.transport(backend, bypass));
}

async function addToState({ state, random }: Locker, run: Run, id: string) {
  const read = await run('GET', state);
  if (read.status !== 200) return false;
  // The hold is sometimes longer than a claim takes, so that a rival who is wrongly let in finds it still there.
  await sleep(random.pick([50, 300, 2500]));
  return (await run('PUT', state, JSON.stringify([...JSON.parse(read.body.toString()), id]))).status < 300;
}

/**
 * Removes the lock if it is this client's, as `force-unlock` would after a run that failed. A lock whose request got
 * no answer may be its own too. Resolves to true once the lock is another's or gone.
 */
async function unlock(locker: Locker) {
  const { history, member } = locker;
  // A write that stalls after its check can land after a takeover. That is a stated exception, so it is kept out.
  await locker.landed();
  const run = await beginRun(locker);
  const { status, body } = await run('GET', history.lock);
  if (status !== 200) return status === 404;
  if (!JSON.parse(body.toString()).ID.startsWith(`${member.index}-`)) return true;
  return (await run('DELETE', history.lock)).status < 300;
}
