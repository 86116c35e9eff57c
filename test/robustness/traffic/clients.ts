// Clients that read an object, change one field and write it back, and record what they saw.
import { setTimeout as sleep } from 'node:timers/promises';
import type { History, Read, Verdict } from '../model/history.ts';
import type { Member } from '../stands/member.ts';
import { type Stand, WRITE_TIMEOUT_MS } from '../stands/stand.ts';
import type { Dialect } from './dialect.ts';
import type { Random } from './random.ts';
import type { Call } from './transport.ts';

const POLICIES = ['strict', 'spec', 'merge'] as const;
const FIELDS = ['a', 'b', 'c', 'd'];
/** Long enough to hear of the sidecar's deadline. Some clients give up far sooner, in the queue or in mid-write. */
const PATIENT_MS = WRITE_TIMEOUT_MS + 3000;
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
/** A tap finds these in any body, JSON or protobuf. */
export const WRITE_ID = /w\d+w/g;

/** Gives a call's verdict. `baggage` reaches the tap, and does not keep writes from being coalesced. */
async function submit(member: Member, dialect: Dialect, bypass: boolean, call: Call, headers, timeoutMs: number) {
  const send = member.transport(dialect, bypass);
  return send({ ...call, headers: { ...call.headers, ...headers } }, timeoutMs).then(
    dialect.verdict,
    (): Verdict => 'unknown',
  );
}

export async function readObject(object: string, member: Member, dialect: Dialect, bypass: boolean) {
  const [start, via] = [performance.now(), bypass ? undefined : member.via(dialect)];
  const { write, ...seen } = dialect.decode(await member.transport(dialect, bypass)(dialect.read(object), PATIENT_MS));
  return { read: { ...seen, start, end: performance.now(), via } as Read, write };
}

export interface Client {
  stand: Stand;
  history: History;
  workload: Workload;
  /** Which of the workload's clients this is. */
  index: number;
  home: Member;
  random: Random;
}

export async function readModifyWrite({ stand, history, workload, index, home, random }: Client) {
  const { object } = history;
  const somewhere = (usual: Member) => (random.chance(workload.roam) ? random.pick(stand.members) : usual);
  const dialect = random.pick(stand.dialects);
  const reader = somewhere(home);
  const writer = stand.oneSidecar ? home : somewhere(reader);
  const bypass = random.chance(workload.bypass) && stand.terms.atomic;
  const field = workload.ownField ? FIELDS[index] : random.pick(FIELDS);
  const asked = workload.ownField ? 'merge' : random.pick(POLICIES);
  const policy = bypass ? 'strict' : asked === 'merge' && dialect.oneValue ? 'spec' : asked;
  const [touches, timeoutMs] = [
    random.chance(workload.touch),
    random.chance(0.02) ? random.between(1, 20) : PATIENT_MS,
  ];

  const seen = await readObject(object, reader, dialect, random.chance(workload.bypass)).catch(() => undefined);
  if (!seen) return sleep(BACK_OFF_MS);
  const base = seen.read;
  history.reads.push(base);

  const named = (id: string) => ({ baggage: `object=${object},write=${id}` });
  let touched = false;
  if (touches) {
    const call = dialect.touch?.(object) ?? seen.write(base.spec);
    const verdict = await submit(writer, dialect, stand.terms.atomic, call, named(`t${++count}`), PATIENT_MS);
    touched = verdict === 'applied';
  }

  const id = `w${++count}w`;
  const start = performance.now();
  const headers = { ...named(id), 'specgate-policy': asked };
  const verdict = await submit(writer, dialect, bypass, seen.write({ ...base.spec, [field]: id }), headers, timeoutMs);
  const via = bypass ? undefined : writer.via(dialect);
  history.writes.push({ id, field, policy, base, touched, verdict, via, start, end: performance.now() });
  if (verdict === 'unknown' || verdict === 'unsent') await sleep(BACK_OFF_MS);
}
