// One round on a cluster: fresh objects, clients on them while the faults run, then a final read and the checker.
import { waitFor } from '../lab/index.ts';
import type { History } from '../lab/guarded-cluster/history.ts';
import type { Cluster } from '../lab/guarded-cluster/cluster.ts';
import { chooseFields, readModifyWrite, readObject, WORKLOADS } from './traffic/clients.ts';
import type { Random } from '../lab/random.ts';
import { addCounts, check, type Report } from './validate/check.ts';
import { evidence } from './validate/evidence.ts';
import type { Excuse } from './validate/excuses.ts';

/** A cluster may still be electing a leader after the last fault. */
const RECOVERY_MS = 120_000;

/** Clients run until `meanwhile` resolves. */
export async function runRound(
  cluster: Cluster,
  random: Random,
  meanwhile: (histories: History[]) => Promise<unknown>,
) {
  const { members, terms } = cluster;
  const resets: History['resets'] = [];
  const histories = new Map<string, History>();
  const byLock = new Map<string, History>();
  const clients = [];
  const homes = random.shuffle(members);
  for (const [i, [name, workload]] of Object.entries(WORKLOADS).entries()) {
    for (const home of [homes[i % homes.length], homes[(i + 1) % homes.length]]) {
      const object = await waitFor('a new object', cluster.createChecked, RECOVERY_MS);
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
      for (const { locks } of cluster.drivers) if (locks) byLock.set(locks.nameFor(object), history);
      const scene = { cluster, history, workload, home, ...chooseFields(cluster, random.fork(histories.size)) };
      for (let index = 0; index < workload.clients; index++) {
        clients.push({ ...scene, index, random: random.fork(`${name} ${clients.length}`) });
      }
    }
  }
  for (const { recorder, index } of members) {
    recorder.sent = (send, call, front) => {
      send.carries = Object.values(cluster.drivers.find((driver) => driver.front === front).sent(call));
      histories.get(send.object)?.sends.push(send);
    };
    recorder.readFailed = (read) => histories.get(read.object)?.failedReads.push(read);
    recorder.reset = (interval) => resets.push({ ...interval, member: index });
    recorder.locked = (lock, event) => byLock.get(lock)?.locks.push(event);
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
  const excused: (Excuse & { evidence: string })[] = [];
  const failures: { history: History; violations: Report['violations'] }[] = [];
  for (const history of histories.values()) {
    history.final = await waitFor('a final read', () => finalRead(cluster, history.object), RECOVERY_MS);
    const { violations, ...report } = check(history);
    addCounts(counts, report.counts);
    excused.push(...report.excused.map((excuse) => ({ ...excuse, evidence: evidence(history, excuse) })));
    if (violations.length > 0) failures.push({ history, violations });
    await cluster.remove(history.object);
  }
  return { counts, excused, failures, errors: members.flatMap((member) => member.errors()) };
}

/** A member that was cut off may still answer from its old state, so all must agree. */
async function finalRead({ members, drivers }: Cluster, object: string) {
  const seen = await Promise.all(members.map((member) => readObject(object, member, drivers[0], true)));
  return seen.every(({ read }) => read.version === seen[0].read.version) && seen[0].read;
}
