// Adds a sidecar's records to what a cluster keeps: authors, older changes, and the writes that were refused.
import { type Explanation, REMOVED, type TimelineEntry } from '../../clusters/explanation.ts';
import { authorName } from '../../telemetry/caller.ts';
import type { ChangeRecord, HistoryReply, RolloutRecord } from '../../telemetry/record.ts';

/** How far apart the cluster's and the sidecar's times for one write may be. */
const SAME_WRITE_MS = 10_000;
/** Any other verb, such as `tag` or `promote`, changes no spec. */
const KINDS: Readonly<Record<string, TimelineEntry['kind']>> = {
  create: 'create',
  update: 'edit',
  register: 'edit',
  scale: 'scale',
  restart: 'restart',
  rollback: 'rollback',
  'auto-rollback': 'rollback',
  revert: 'rollback',
  undo: 'rollback',
  stop: 'stop',
  purge: 'remove',
  remove: 'remove',
};
const FAILED_STATES: readonly RolloutRecord['state'][] = ['paused', 'failed', 'rolling back', 'rolled back'];

export async function readHistory(
  url: string,
  filter: Readonly<Record<string, string>>,
  signal: AbortSignal,
): Promise<HistoryReply> {
  const target = `${url}/history?${new URLSearchParams(filter).toString()}`;
  const reply = await fetch(target, { signal, redirect: 'error' }).catch((error: Error) => {
    throw error.cause instanceof Error ? error.cause : error;
  });
  if (reply.status === 404) throw new Error('it does not run with --history');
  if (!reply.ok) throw new Error(`it answered ${reply.status}`);
  const history = (await reply.json().catch(() => undefined)) as HistoryReply | undefined;
  if (history?.format !== 1) throw new Error('its reply is not a history of format 1');
  return history;
}

export function withRecords(object: Explanation, history: HistoryReply): Explanation {
  const unplaced = new Set(
    history.records.filter(({ id, verb }) => id === object.id && verb !== 'scale-event').sort((a, b) => a.seq - b.seq),
  );
  const lastWrite = object.timeline.findLast(({ by }) => by !== 'Swarm');
  // Newest first, since the last write is the one whose record is certain.
  const timeline = object.timeline.toReversed().map((entry) => {
    const record = recordOf(entry, [...unplaced], entry === lastWrite || entry.by === 'Swarm');
    if (!record) return entry;
    unplaced.delete(record);
    const { time, by, changed, traceId } = entryOf(record);
    // Swarm's tasks show only a part of a spec that was rolled back, so a record of a service may know more fields.
    const fields = entry.index === undefined ? (changed ?? entry.changed) : (entry.changed ?? changed);
    return { ...entry, time, by: by ?? entry.by, changed: fields, traceId };
  });
  timeline.reverse();
  for (const record of unplaced) {
    const next = timeline.findIndex(({ time = '' }) => time > record.time);
    timeline.splice(next < 0 ? timeline.length : next, 0, entryOf(record));
  }
  // Swarm forgets how a rollout ended at the next write, even if that is only a scale.
  for (const { id, state, startedAt } of object.kind === 'service' ? history.rollouts : []) {
    if (id !== object.id || !FAILED_STATES.includes(state)) continue;
    const at = timeline.findLastIndex(
      ({ time = '', kind, refusal }) => time <= startedAt && kind !== 'status only' && kind !== 'scale' && !refusal,
    );
    const cause = timeline[at];
    const isRecent = Date.parse(startedAt) - Date.parse(cause?.time ?? '') < SAME_WRITE_MS;
    if (!cause || !isRecent || cause.kind === 'rollback' || cause.failure) continue;
    timeline[at] = { ...cause, failure: state === 'paused' ? 'Swarm paused it' : 'it was rolled back' };
  }
  return { ...object, timeline };
}

/** The services and jobs whose last applied write removed them. Only a sidecar still knows of those. */
export function removedIn(history: HistoryReply): Explanation[] {
  const applied = history.records.filter(({ status }) => status === 'applied').sort((a, b) => a.seq - b.seq);
  return [...new Map(applied.map((record) => [record.id, record])).values()].flatMap((record) => {
    const { kind, id, name = id, stack, namespace } = record;
    if ((kind !== 'service' && kind !== 'job') || entryOf(record).kind !== 'remove') return [];
    return withRecords({ kind, id, name, stack, namespace, ...REMOVED }, history);
  });
}

/** The record of the write that made a version. To name no author is better than to name a wrong one. */
function recordOf(entry: TimelineEntry, records: readonly ChangeRecord[], isLast: boolean): ChangeRecord | undefined {
  const applied = records.filter(({ status, verb }) => status === 'applied' && Object.hasOwn(KINDS, verb));
  if (entry.index !== undefined) {
    // A register that changes nothing is answered with the index of the version that was there.
    const made = applied.filter(({ changed }) => changed?.length !== 0 || entry.changed?.length === 0);
    const exact = made.find(({ newVersion }) => newVersion === entry.index);
    if (exact || entry.kind !== 'stop') return exact;
  }
  // Swarm's reply has no version. Its last change is the last record of that kind, time and fields.
  const timeMs = Date.parse(entry.time ?? '');
  const fitting = applied.filter((record) => {
    const { kind, changed } = entryOf(record);
    const startMs = Date.parse(record.time);
    const isNear =
      timeMs > startMs - SAME_WRITE_MS && timeMs < startMs + record.waitMs + record.upstreamMs + SAME_WRITE_MS;
    const isSameAuthor = (entry.by === 'Swarm') === (record.verb === 'auto-rollback');
    const hasFields = kind !== 'edit' || (entry.changed ?? []).every((path) => changed?.includes(path));
    return kind === entry.kind && isNear && isSameAuthor && hasFields;
  });
  return isLast || fitting.length === 1 ? fitting.at(-1) : undefined;
}

function entryOf(record: ChangeRecord): TimelineEntry {
  const { verb, time, changed, outcome, status, paths, rivals = [], traceId } = record;
  const known = Object.hasOwn(KINDS, verb) ? KINDS[verb] : undefined;
  const isIdle = known === 'edit' && status === 'applied' && changed?.length === 0;
  const entry = { kind: known && !isIdle ? known : 'status only', time, changed, traceId } as const;
  if (verb === 'auto-rollback') return { ...entry, by: record.kind === 'job' ? 'Nomad' : 'Swarm' };
  if (outcome === 'outside') return { ...entry, note: 'not through the sidecar' };
  const named = { ...entry, by: authorName(record), note: known && verb !== 'undo' ? undefined : verb };
  if (status === 'applied') return named;
  return { ...named, refusal: { outcome, status, paths, rivals: rivals.map(({ time, by }) => ({ time, by })) } };
}
