// Clients that read an object, change one field and write it back, and record what they saw.
import { setTimeout as sleep } from 'node:timers/promises';
import type { History, Read, Verdict } from '../../lab/guarded-cluster/history.ts';
import type { Member } from '../../lab/guarded-cluster/member.ts';
import { type Cluster, WRITE_TIMEOUT_MS } from '../../lab/guarded-cluster/cluster.ts';
import type { ClientDriver } from '../../lab/client-drivers/client-driver.ts';
import type { Random } from '../../lab/random.ts';
import type { Call } from '../../lab/client-drivers/transport.ts';

const POLICIES = ['strict', 'spec', 'merge'] as const;
const FIELDS = ['a', 'b', 'c', 'd'];
/** Long enough to hear of the sidecar's deadline. Some clients give up far sooner, in the queue or in mid-write. */
const CLIENT_TIMEOUT_MS = WRITE_TIMEOUT_MS + 3000;
const BACK_OFF_MS = 50;

/** `touch` is how often a client has the version moved under it, and `roam` how often it changes sidecar. */
export const WORKLOADS = {
  /** Real conflicts, under all policies at once. */
  contended: { clients: 3, touch: 0.1, roam: 0.5, bypass: 0.2, ownField: false },
  /** Each client owns a field, so that `merge` owes it success. They mostly share a queue, and so can be coalesced. */
  disjoint: { clients: 4, touch: 0, roam: 0.1, bypass: 0.03, ownField: true },
  /** No rivals, so that every conflict on a known base is false. */
  calm: { clients: 1, touch: 0.7, roam: 0.3, bypass: 0, ownField: false },
};
export type Workload = (typeof WORKLOADS)[keyof typeof WORKLOADS];

let count = 0;

/** Gives a call's verdict. `baggage` reaches the tap, and does not keep writes from being coalesced. */
async function submit(member: Member, driver: ClientDriver, bypass: boolean, call: Call, headers, timeoutMs: number) {
  const send = member.transport(driver, bypass);
  return send({ ...call, headers: { ...call.headers, ...headers } }, timeoutMs).then(
    driver.verdict,
    (): Verdict => 'unknown',
  );
}

export async function readObject(object: string, member: Member, driver: ClientDriver, bypass: boolean) {
  const [start, via] = [performance.now(), bypass ? undefined : member.via(driver)];
  const { write, ...seen } = driver.decode(
    await member.transport(driver, bypass)(driver.read(object), CLIENT_TIMEOUT_MS),
  );
  return { read: { ...seen, start, end: performance.now(), via } as Read, write };
}

export interface Client {
  cluster: Cluster;
  history: History;
  workload: Workload;
  /** Which of the workload's clients this is. */
  index: number;
  home: Member;
  random: Random;
}

export async function readModifyWrite({ cluster, history, workload, index, home, random }: Client) {
  const { object } = history;
  const somewhere = (usual: Member) => (random.chance(workload.roam) ? random.pick(cluster.members) : usual);
  const driver = random.pick(cluster.drivers);
  const reader = somewhere(home);
  const writer = cluster.oneSidecar ? home : somewhere(reader);
  const bypass = random.chance(workload.bypass) && cluster.terms.atomic;
  const field = workload.ownField ? FIELDS[index] : random.pick(FIELDS);
  const asked = workload.ownField ? 'merge' : random.pick(POLICIES);
  const policy = bypass ? 'strict' : asked === 'merge' && driver.oneValue ? 'spec' : asked;
  const [touches, timeoutMs] = [
    random.chance(workload.touch),
    random.chance(0.02) ? random.between(1, 20) : CLIENT_TIMEOUT_MS,
  ];

  const seen = await readObject(object, reader, driver, random.chance(workload.bypass)).catch(() => undefined);
  if (!seen) return sleep(BACK_OFF_MS);
  const base = seen.read;
  history.reads.push(base);

  const named = (id: string) => ({ baggage: `object=${object},write=${id}` });
  let touched = false;
  if (touches) {
    const call = driver.touch?.(object) ?? seen.write(base.spec);
    const verdict = await submit(writer, driver, cluster.terms.atomic, call, named(`t${++count}`), CLIENT_TIMEOUT_MS);
    touched = verdict === 'applied';
  }

  const id = `w${++count}w`;
  const start = performance.now();
  const headers = { ...named(id), 'specgate-policy': asked };
  const verdict = await submit(writer, driver, bypass, seen.write({ ...base.spec, [field]: id }), headers, timeoutMs);
  const via = bypass ? undefined : writer.via(driver);
  history.writes.push({ id, field, policy, base, touched, verdict, via, start, end: performance.now() });
  if (verdict === 'unknown' || verdict === 'unsent') await sleep(BACK_OFF_MS);
}
