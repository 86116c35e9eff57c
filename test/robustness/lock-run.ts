// A run on Swift: clients contend for state locks on both fronts, under the faults, until enough has raced.
import { setTimeout as sleep } from 'node:timers/promises';
import type { StateBackend } from '../lab/client-drivers/state-backends.ts';
import { type Fault, midWrite } from '../lab/guarded-cluster/fault.ts';
import type { Send } from '../lab/guarded-cluster/history.ts';
import type { Member } from '../lab/guarded-cluster/member.ts';
import { LOCK_TIMEOUT_MS, type SwiftCluster } from '../lab/guarded-cluster/swift.ts';
import { waitFor } from '../lab/index.ts';
import { type Random, seeded } from '../lab/random.ts';
import { LOCAL, SHARED } from './faults/catalogue.ts';
import { runLane } from './faults/lane.ts';
import { save } from './run.ts';
import { applyOnce } from './traffic/lockers.ts';
import { checkHolders, countHolds, type LockHistory } from './validate/holders.ts';

const LOCKS_PER_FRONT = 3;
/** The least that a run must have put to the test, on each front. */
const WANTED = { holds: 9, handovers: 4, writes: 6, refusals: 10 };
/** A loaded machine gets this much longer for enough to race. */
const OVERTIME_MS = 240_000;
const QUICK: Record<string, Fault> = {
  ...LOCAL,
  'stall a write past its deadline': ({ member, random }) =>
    midWrite(member, random.pick(['before', 'after']), () => sleep(LOCK_TIMEOUT_MS + 200)),
};
/** Swift has no leader to cut off. */
const { 'partition the leader until another is elected': _, ...SLOW } = SHARED;

type Histories = (LockHistory & { front: string; state: string })[];

/** Each lock has a client at every sidecar, or as many that bypass them. They run until `meanwhile` resolves. */
export async function contend(
  { store, members }: SwiftCluster,
  { backends, bypass = false, random }: { backends: StateBackend[]; bypass?: boolean; random: Random },
  meanwhile: (histories: Histories) => Promise<unknown>,
) {
  const container = await store.newContainer();
  const histories: Histories = [];
  const lockers = [];
  const landed = members.map(followSends);
  for (const backend of backends) {
    for (let i = 0; i < LOCKS_PER_FRONT; i++) {
      const state = `/${container}/${backend.front}-${i}.tfstate`;
      await store.direct.ok('PUT', state, []);
      const history = {
        front: backend.front,
        state,
        lock: state + backend.lockSuffix,
        holds: [],
        refusals: 0,
        final: [],
      };
      histories.push(history);
      for (const member of members) {
        lockers.push({
          landed: landed[member.index],
          backend,
          member,
          bypass,
          state,
          history,
          random: random.fork(lockers.length),
        });
      }
    }
  }
  let running = true;
  const traffic = Promise.all(
    lockers.map(async (locker) => {
      while (running) await applyOnce(locker);
    }),
  );
  await Promise.race([meanwhile(histories), traffic]).finally(() => (running = false));
  await traffic;
  await waitFor('the taps to be idle', () => members.every(({ taps }) => taps.every(({ inFlight }) => inFlight === 0)));
  for (const history of histories) history.final = (await store.direct.newest(history.state)).json;
  return histories;
}

function followSends({ recorder }: Member) {
  let pending: Send[] = [];
  const isPending = ({ end }: Send) => end === Infinity;
  recorder.sent = (send) => (pending = [...pending.filter(isPending), send]);
  return () => {
    const soFar = pending;
    return waitFor('writes to land', () => !soFar.some(isPending));
  };
}

/** Every fault strikes at least once. */
export async function runLocks(cluster: SwiftCluster, seed: string | number, durationMs: number) {
  const until = performance.now() + durationMs;
  const random = seeded(`${seed} swift`);
  const faults: Record<string, number> = {};
  const histories = await contend(cluster, { backends: cluster.backends, random }, async (soFar) => {
    let pass = 0;
    do {
      const lanes = [QUICK, SLOW].map((lane, i) => runLane(lane, cluster, random.fork(`${pass} ${i}`), faults));
      await Promise.allSettled(lanes);
      await Promise.all(lanes);
      pass++;
    } while (performance.now() < until + (shortfalls(soFar).length > 0 ? OVERTIME_MS : 0));
  });
  const problems = [...cluster.members.flatMap((member) => member.errors()), ...shortfalls(histories)];
  for (const history of histories) {
    const violations = checkHolders(history);
    const file = violations.length > 0 && save(`swift-${seed}-${history.lock}`, { history, violations });
    problems.push(...violations.slice(0, 3).map(({ kind, detail }) => `${kind}: ${detail} (${file})`));
  }
  return { counts: countsByFront(histories), faults, problems };
}

function countsByFront(histories: Histories) {
  const counts: Record<string, Record<string, number>> = {};
  for (const history of histories) {
    const sums = (counts[history.front] ??= {});
    for (const [name, count] of Object.entries(countHolds(history))) sums[name] = (sums[name] ?? 0) + count;
  }
  return counts;
}

function shortfalls(histories: Histories) {
  return Object.entries(countsByFront(histories)).flatMap(([front, counts]) =>
    Object.entries(WANTED)
      .filter(([name, least]) => counts[name] < least)
      .map(([name, least]) => `too little raced on ${front}: ${counts[name]} ${name}, of ${least} wanted`),
  );
}
