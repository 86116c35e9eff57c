// The model. A write replaces the value that its client saw, so the writes that took effect on one field form a chain.
import type { History, Read, Spec, Terms, Write } from '../../lab/guarded-cluster/history.ts';

export interface Chains {
  /** The writes that took effect: those that were acknowledged, that someone read, or that a tap saw accepted. */
  readonly effective: Write[];
  /** The write that replaced the value that a read shows in a field. More than one is a fork. */
  successors(read: Read, field: string): Write[];
  /** How many writes to the field a read reflects. */
  position(read: Read, field: string): number;
  /** All reads, oldest version first. */
  readonly timeline: Read[];
  readonly fields: string[];
  readonly terms: Terms;
}

export function chains({ reads, writes, sends, final, terms }: History): Chains {
  const timeline = [...reads, final].sort((a, b) => a.version - b.version);
  const seen = new Set(timeline.flatMap(({ spec }) => Object.values(spec)));
  for (const { answered, carries } of sends) if (answered === 'applied') for (const id of carries) seen.add(id);
  const effective = writes.filter(({ id, verdict }) => verdict === 'applied' || seen.has(id));

  const link = ({ spec }: Read, field: string) => `${field} ${spec[field] ?? ''}`;
  const next = new Map<string, Write[]>();
  const positions = new Map<string, number>();
  const position = ({ spec }: Read, field: string) => (field in spec ? positions.get(spec[field]) : 0);
  // A write starts after the one whose value it saw.
  for (const write of effective.toSorted((a, b) => a.start - b.start)) {
    const from = link(write.base, write.field);
    next.set(from, [...(next.get(from) ?? []), write]);
    positions.set(write.id, position(write.base, write.field) + 1);
  }
  return {
    effective,
    successors: (read, field) => next.get(link(read, field)) ?? [],
    position,
    timeline,
    terms,
    fields: [...new Set(writes.map(({ field }) => field))],
  };
}

/** The newest read that does not yet reflect a write. Positions must never fall along the timeline. */
export function lastReadBefore(model: Chains, { base, field }: Write): Read {
  const { timeline, position } = model;
  let [low, high] = [0, timeline.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (position(timeline[middle], field) <= position(base, field)) low = middle;
    else high = middle - 1;
  }
  return timeline[low];
}

/** The fields that a write does not own. It must leave their live values, and a change there is no conflict for it. */
export function keptBy({ kept = [], authored }: Write, { autoscaled = [] }: Terms): string[] {
  return authored ? [...kept, ...autoscaled] : kept;
}

/** The fields in which two specs differ, apart from those that are `ignored`. */
export function differences(a: Spec, b: Spec, ignored: string[] = []): string[] {
  return Object.keys({ ...a, ...b }).filter((field) => a[field] !== b[field] && !ignored.includes(field));
}

/** The history as if these writes had never been made: where one was read, the value that it replaced stands instead. */
export function without(history: History, erased: Write[]): History {
  const replaced = new Map(erased.map(({ id, base, field }) => [id, base.spec[field]]));
  const valueBefore = (id: string) => (replaced.has(id) ? valueBefore(replaced.get(id)) : id);
  const mend = (read: Read): Read => {
    const fields = Object.entries(read.spec).map(([field, id]) => [field, valueBefore(id)]);
    return { ...read, spec: Object.fromEntries(fields.filter(([, id]) => id !== undefined)) };
  };
  const writes = history.writes.filter(({ id }) => !replaced.has(id));
  return {
    ...history,
    reads: history.reads.map(mend),
    writes: writes.map((write) => ({ ...write, base: mend(write.base) })),
    final: mend(history.final),
  };
}
