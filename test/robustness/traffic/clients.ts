// Clients that read an object, change one field and write it back, and record what they saw.
import { setTimeout as sleep } from 'node:timers/promises';
import { FILE_VALUE, type History, type Read, type Verdict } from '../../lab/guarded-cluster/history.ts';
import type { Member } from '../../lab/guarded-cluster/member.ts';
import { type Cluster, WRITE_TIMEOUT_MS } from '../../lab/guarded-cluster/cluster.ts';
import type { ClientDriver } from '../../lab/client-drivers/client-driver.ts';
import type { Random } from '../../lab/random.ts';
import { type Answer, type Call, grpcStatus } from '../../lab/client-drivers/transport.ts';

const POLICIES = ['strict', 'spec', 'merge'] as const;
const FIELDS_PER_OBJECT = 4;
/** How often a write keeps fields, and how often one on Nomad is made under the authored index. */
const KEEPS = 0.3;
const AUTHORED = 0.25;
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

/** The few fields that an object's clients write, so that they often meet. Its count is always one of them. */
export function chooseFields({ drivers: [driver] }: Cluster, random: Random) {
  const [first, ...others] = driver.fields;
  const written: Record<string, number> = {};
  return {
    fields: [first, ...random.shuffle(others)].slice(0, FIELDS_PER_OBJECT),
    /** Each field numbers its own writes, so that a count stays small. */
    nextId: (field: string) => `${field}${(written[field] = (written[field] ?? 0) + 1)}`,
  };
}

/** `baggage` reaches the tap, and does not keep writes from being coalesced. */
async function submit(member: Member, driver: ClientDriver, bypass: boolean, call: Call, headers, timeoutMs: number) {
  const send = member.transport(driver, bypass);
  const answer = await send({ ...call, headers: { ...call.headers, ...headers } }, timeoutMs).catch(() => undefined);
  const verdict: Verdict = answer ? driver.verdict(answer) : 'unknown';
  return { verdict, ...(verdict === 'conflict' && { reply: wording(answer, driver) }) };
}

function wording(answer: Answer, { protocol }: ClientDriver) {
  const { 'specgate-outcome': outcome, 'specgate-paths': paths } = answer.trailers ?? answer.headers;
  return `${outcome}: ${protocol === 'http' ? answer.body.toString().trim() : (paths ?? grpcStatus(answer).text)}`;
}

export async function readObject(object: string, member: Member, driver: ClientDriver, bypass: boolean, headers = {}) {
  const [start, via] = [performance.now(), bypass ? undefined : member.via(driver)];
  const answer = await member.transport(driver, bypass)({ ...driver.read(object), headers }, CLIENT_TIMEOUT_MS);
  const { write, scale, ...seen } = driver.decode(answer);
  return { read: { ...seen, start, end: performance.now(), via } as Read, write, scale };
}

export interface Client extends ReturnType<typeof chooseFields> {
  cluster: Cluster;
  history: History;
  workload: Workload;
  /** Which of the workload's clients this is. */
  index: number;
  home: Member;
  random: Random;
}

/** What a client means to write, and on what terms. */
function chooseWrite({ cluster, workload, index, fields, random }: Client) {
  const driver = random.pick(cluster.drivers);
  const { atomic, autoscaled } = cluster.terms;
  const bypass = random.chance(workload.bypass) && atomic;
  const field = workload.ownField ? fields[index] : random.pick(fields);
  const isAutoscaled = autoscaled?.includes(field);
  // A scale carries no other field, and the model lets no register under `authored` set an autoscaled count.
  const scales = random.chance(0.5) && isAutoscaled;
  const authored = random.chance(AUTHORED) && autoscaled !== undefined && !isAutoscaled;
  const keeps = random.chance(KEEPS) && !bypass && !scales;
  // An owner keeps all that its rivals write, so that `spec` too owes it success.
  const kept = Object.keys(keeps ? driver.keepPaths : {}).filter(
    (other) => other !== field && ((workload.ownField && fields.includes(other)) || random.chance(0.4)),
  );
  const asked = random.pick(!workload.ownField ? POLICIES : kept.length > 0 ? POLICIES.slice(1) : POLICIES.slice(2));
  const policy = bypass ? 'strict' : asked === 'merge' && driver.oneValue ? 'spec' : asked;
  const registersCount = isAutoscaled && !scales;
  return { driver, bypass, field, scales, registersCount, authored, kept, asked, policy };
}

export async function readModifyWrite(client: Client) {
  const { cluster, history, workload, home, nextId, random } = client;
  const { object } = history;
  const { driver, bypass, field, scales, registersCount, authored, kept, asked, policy } = chooseWrite(client);
  const somewhere = (usual: Member) => (random.chance(workload.roam) ? random.pick(cluster.members) : usual);
  const reader = somewhere(home);
  const writer = cluster.oneSidecar ? home : somewhere(reader);
  // Under `authored`, a file that copied the live count would count as having changed its own.
  const form = () => (authored ? 'stored' : random.pick(['file', 'stored'] as const));
  const [touches, readsDirectly, timeoutMs] = [
    random.chance(workload.touch),
    random.chance(workload.bypass) && !authored,
    random.chance(0.02) ? random.between(1, 20) : CLIENT_TIMEOUT_MS,
  ];

  const index = authored ? { 'specgate-nomad-index': 'authored' } : {};
  const seen = await readObject(object, reader, driver, readsDirectly, index).catch(() => undefined);
  if (!seen) return sleep(BACK_OFF_MS);
  const base = seen.read;
  history.reads.push(base);

  const named = (id: string) => ({ baggage: `object=${object},write=${id}` });
  let touched = false;
  if (touches) {
    const call = driver.touch?.(object) ?? seen.write(base.spec, form());
    const touch = await submit(writer, driver, cluster.terms.atomic, call, named(nextId('touch')), CLIENT_TIMEOUT_MS);
    touched = touch.verdict === 'applied';
  }

  const id = nextId(field);
  const spec = { ...base.spec, [field]: id };
  for (const other of kept) spec[other] = random.pick([base.spec[other], FILE_VALUE, undefined]);
  const keep = kept.length > 0 && { 'specgate-keep': kept.map((other) => driver.keepPaths[other]).join(', ') };
  const headers = { ...named(id), 'specgate-policy': asked, ...index, ...keep };
  const call = scales ? seen.scale(id) : seen.write(spec, form());
  const start = performance.now();
  const result = await submit(writer, driver, bypass, call, headers, timeoutMs);
  const via = bypass ? undefined : writer.via(driver);
  const end = performance.now();
  history.writes.push({ id, field, policy, base, touched, kept, authored, registersCount, ...result, via, start, end });
  if (result.verdict === 'unknown' || result.verdict === 'unsent') await sleep(BACK_OFF_MS);
}
