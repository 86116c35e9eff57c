// One round on a stand: fresh objects, clients on them while the faults run, then a final read and the checker.
import { waitFor } from '../lab/index.ts';
import type { History } from './model/history.ts';
import type { Stand } from './stands/stand.ts';
import { readModifyWrite, readObject, WORKLOADS } from './traffic/clients.ts';
import type { Random } from './traffic/random.ts';
import { addCounts, check, type Report } from './validate/check.ts';

/** A cluster may still be electing a leader after the last fault. */
const RECOVERY_MS = 120_000;

/** Clients run until `meanwhile` resolves. */
export async function runRound(stand: Stand, random: Random, meanwhile: (histories: History[]) => Promise<unknown>) {
  const { members, terms } = stand;
  const resets: History['resets'] = [];
  const histories = new Map<string, History>();
  const byLock = new Map<string, History>();
  const clients = [];
  const homes = random.shuffle(members);
  for (const [i, [name, workload]] of Object.entries(WORKLOADS).entries()) {
    for (const home of [homes[i % homes.length], homes[(i + 1) % homes.length]]) {
      const object = await waitFor('a new object', stand.create, RECOVERY_MS);
      const history = {
        object,
        terms,
        reads: [],
        writes: [],
        sends: [],
        failedReads: [],
        resets,
        locks: [],
        final: undefined,
      };
      histories.set(object, history);
      for (const { locks } of stand.dialects) if (locks) byLock.set(locks.nameFor(object), history);
      for (let index = 0; index < workload.clients; index++) {
        clients.push({ stand, history, workload, index, home, random: random.fork(`${name} ${clients.length}`) });
      }
    }
  }
  for (const { witness, index } of members) {
    witness.sent = (send) => histories.get(send.object)?.sends.push(send);
    witness.readFailed = (read) => histories.get(read.object)?.failedReads.push(read);
    witness.reset = (interval) => resets.push({ ...interval, member: index });
    witness.locked = (lock, event) => byLock.get(lock)?.locks.push(event);
  }

  let running = true;
  const traffic = clients.map(async (client) => {
    while (running) await readModifyWrite(client);
  });
  await meanwhile([...histories.values()]).finally(() => {
    running = false;
    return Promise.all(traffic);
  });

  const idle = () => members.every(({ taps }) => taps.every(({ inFlight }) => inFlight === 0));
  await waitFor('the taps to be idle', idle, RECOVERY_MS);
  const counts: Report['counts'] = {};
  const excused: Report['excused'] = [];
  const failures: { history: History; violations: Report['violations'] }[] = [];
  for (const history of histories.values()) {
    history.final = await waitFor('a final read', () => finalRead(stand, history.object), RECOVERY_MS);
    const { violations, ...report } = check(history);
    addCounts(counts, report.counts);
    excused.push(...report.excused);
    if (violations.length > 0) failures.push({ history, violations });
    await stand.remove(history.object);
  }
  return { counts, excused, failures, errors: members.flatMap((member) => member.errors()) };
}

/** A member that was cut off may still answer from its old state, so all must agree. */
async function finalRead({ members, dialects }: Stand, object: string) {
  const seen = await Promise.all(members.map((member) => readObject(object, member, dialects[0], true)));
  return seen.every(({ read }) => read.version === seen[0].read.version) && seen[0].read;
}
