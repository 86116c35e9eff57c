// Joins writes, rollouts, releases and present states into what the page draws: what caused what, and what is over.
import type { ChangeRecord, PresentReply, ReleaseRecord, RolloutRecord, StateRecord } from '../src/telemetry/record.ts';
import { type Dated, readablePath, resultOf, titleOf, type Tone, toneOf, wordsOf } from './words.ts';

/** A rollout's start is by the cluster's clock, or is when the sidecar first saw it, so its write may seem to end later. */
const CLOCK_SLACK_MS = 100;
/** A change from outside has the time at which it was seen, and a task's error the time at which it was stored. */
const SEEN_LATE_MS = 2_000;
/** These leave the release that runs as it is. */
const NO_DEPLOY = ['scale', 'scale-event', 'auto-rollback', 'tag', 'untag'];

export type State = Dated<StateRecord>;

interface Placed {
  readonly key: string;
  /** The same for everything about one object, through whichever front. */
  readonly lane: string;
  readonly startMs: number;
  tone: Tone;
  title: string;
  /** One or two words. */
  result: string;
  /** In lower case and one field to a line, for the search. */
  words: string;
  /** How its objects run now, where that is known. */
  states: readonly State[];
  /** The release that it is a part of, which speaks for it. */
  release?: ReleaseItem;
  /** A task's error. */
  error?: string;
  /** Of a problem: a later deploy has gone well. */
  isOver?: boolean;
}

export interface RecordItem extends Placed {
  readonly is: 'record';
  readonly data: ChangeRecord;
  readonly endMs: number;
}

export interface RolloutItem extends Placed {
  readonly is: 'rollout';
  readonly data: RolloutRecord;
  /** Undefined while it runs. */
  readonly endMs: number | undefined;
  /** The write that began it. */
  cause?: RecordItem;
}

export interface ReleaseItem extends Placed {
  readonly is: 'release';
  readonly data: Dated<ReleaseRecord>;
  readonly endMs: number | undefined;
  /** Oldest first. */
  readonly parts: Item[];
}

export type Item = RecordItem | RolloutItem | ReleaseItem;

export function recordKey(seq: number): string {
  return `record ${seq}`;
}

export function rolloutKey({ id, startedAt }: RolloutRecord): string {
  return `rollout ${id} ${startedAt}`;
}

/** Oldest first. What was read before `freshMs` is old. */
export function itemsOf(
  kept: readonly (ChangeRecord | RolloutRecord)[],
  { releases, states: read, gaps }: PresentReply,
  freshMs: number,
): Map<string, Item> {
  const isOld = ({ front, readAt }: StateRecord | ReleaseRecord): boolean =>
    Date.parse(readAt) < freshMs || gaps.some((gap) => gap.front === front);
  const states = new Map(read.map((state) => [laneOf(state), { ...state, isOld: isOld(state) }]));
  const dated = releases.map((release) =>
    release.status === 'running' && isOld(release)
      ? { ...release, status: 'unknown', endedAt: release.readAt, isOld: true }
      : { ...release, isOld: isOld(release) },
  );
  const items = [...kept, ...dated].map(itemOf).sort((a, b) => a.startMs - b.startMs);
  const lanes = new Map<string, Item[]>();
  for (const item of items) {
    if (!lanes.has(item.lane)) lanes.set(item.lane, []);
    lanes.get(item.lane)?.push(item);
  }
  for (const [lane, own] of lanes) explainLane(own, states.get(lane));
  const releaseItems = items.filter((item) => item.is === 'release');
  for (const release of releaseItems) gather(release, lanes, states);
  for (const own of lanes.values()) noteWhatIsOver(own);
  for (const release of releaseItems) release.isOver ||= isMendedByHand(release, lanes);
  for (const item of items) if (item.tone === 'problem') item.words += '\nfailed\nproblem';
  return new Map(items.map((item) => [item.key, item]));
}

function itemOf(data: Item['data']): Item {
  const worded = { tone: toneOf(data), title: titleOf(data), result: resultOf(data), words: wordsOf(data) };
  const common = { ...worded, lane: laneOf(data), states: [] };
  if ('seq' in data) {
    const startMs = Date.parse(data.time);
    const endMs = startMs + data.waitMs + data.upstreamMs;
    return { ...common, is: 'record', key: recordKey(data.seq), data, startMs, endMs };
  }
  const startMs = Date.parse(data.startedAt) || 0;
  const endMs = Date.parse(data.endedAt ?? '') || undefined;
  if ('state' in data) return { ...common, is: 'rollout', key: rolloutKey(data), data, startMs, endMs };
  const objects = data.objects.map((object) => ({ ...object, changed: object.changed?.map(readablePath) }));
  return {
    ...common,
    is: 'release',
    key: `release ${data.front} ${common.lane} ${data.id}`,
    data: { ...data, objects },
    startMs,
    endMs: endMs ?? (data.status === 'running' ? undefined : startMs),
    parts: [],
  };
}

/** Gives each rollout of one object its write and its error, and blames a failing object on its last deploy. */
function explainLane(items: readonly Item[], state: State | undefined): void {
  const writes = items.filter(isChange);
  const rollouts = items.filter((item) => item.is === 'rollout');
  for (const item of items) item.states = state ? [state] : [];
  for (const rollout of rollouts) {
    const { startMs, endMs = Infinity, data } = rollout;
    const cause = writes.findLast(
      (write) =>
        write.data.verb !== 'auto-rollback' &&
        write.startMs <= startMs + (write.data.outcome === 'outside' ? SEEN_LATE_MS : CLOCK_SLACK_MS),
    );
    rollout.cause = cause;
    if (cause) rollout.words += `\n${cause.words}`;
    // Swarm gives a rollback that someone asked for the same states as its own after a failure.
    if (cause?.data.verb === 'rollback' && data.state.startsWith('roll')) {
      const asked = { ...data, state: data.state === 'rolled back' ? 'completed' : 'running' } as const;
      const title = titleOf(asked).replace('rollout', 'rollback');
      Object.assign(rollout, { tone: toneOf(asked), result: resultOf(asked), title });
    }
    const isMeanwhile = ({ time }: State['errors'][number]): boolean =>
      Date.parse(time) >= startMs - CLOCK_SLACK_MS && Date.parse(time) <= endMs + SEEN_LATE_MS;
    if (rollout.tone === 'problem') rollout.error = state?.errors.findLast(isMeanwhile)?.text;
  }
  const last = writes.findLast(isDeploy) ?? writes.at(-1);
  if (state?.state !== 'failing' || !last || Date.parse(state.readAt) < last.endMs) return;
  if (rollouts.some(({ tone, cause }) => tone === 'problem' && cause === last)) return;
  Object.assign(last, { tone: 'problem', result: 'failing', error: state.errors.at(-1)?.text });
  last.words += '\nfailing';
}

/** A release's parts are its author's writes to its objects while it ran, and what the cluster made of those. */
function gather(release: ReleaseItem, lanes: ReadonlyMap<string, Item[]>, states: ReadonlyMap<string, State>): void {
  const { data, startMs, endMs = Infinity } = release;
  release.states = data.objects.flatMap((object) => states.get(laneOfObject(data, object)) ?? []);
  for (const object of data.objects) {
    let isOurs = false;
    const own = lanes.get(laneOfObject(data, object)) ?? [];
    // A rollout goes where its write went, and may seem to have begun just before that write.
    for (const item of [...own.filter(({ is }) => is !== 'rollout'), ...own.filter(({ is }) => is === 'rollout')]) {
      // The release's times are by the clock of the machine that ran it.
      if (item.release || item.startMs < startMs - SEEN_LATE_MS || item.startMs > endMs + SEEN_LATE_MS) continue;
      if (item.is === 'record' && item.data.verb !== 'auto-rollback') {
        const { actor, outcome } = item.data;
        const isWithin = item.startMs >= startMs - CLOCK_SLACK_MS && item.startMs <= endMs + CLOCK_SLACK_MS;
        isOurs =
          outcome === 'outside' ? isWithin : actor !== undefined && [data.actor, data.recoveredBy].includes(actor);
        if (isOurs && !isWithin) isOurs = !hasOtherRelease(release, item, lanes);
      }
      if (!(item.is === 'rollout' ? item.cause?.release === release : isOurs)) continue;
      item.release = release;
      item.words += `\n${data.name}\n${data.actor}`.toLowerCase();
      release.parts.push(item);
    }
  }
  release.parts.sort((a, b) => a.startMs - b.startMs);
}

/** Whether a write that lies just outside a release falls within its neighbour. */
function hasOtherRelease({ lane }: ReleaseItem, write: Item, lanes: ReadonlyMap<string, Item[]>): boolean {
  const holds = ({ startMs, endMs = Infinity }: Item): boolean => write.startMs >= startMs && write.startMs <= endMs;
  return lanes.get(lane)?.some(holds) ?? false;
}

function noteWhatIsOver(items: readonly Item[]): void {
  const good = lastGood(items);
  for (const item of items) item.isOver = good !== undefined && good.startMs > item.startMs;
}

/** The latest deploy in a lane of which nothing bad is known, and that has had its time. */
function lastGood(items: readonly Item[]): Item | undefined {
  const troubled = new Set(
    items.flatMap((item) => (item.is === 'rollout' && (item.tone === 'problem' || !item.endMs) ? [item.cause] : [])),
  );
  return items.findLast((item) => {
    if (item.is === 'release') return item.data.status === 'deployed';
    if (!isChange(item) || !isDeploy(item) || item.tone === 'problem' || troubled.has(item)) return false;
    if (item.release && item.release.data.status !== 'deployed') return false;
    return item.states.every(isSettled);
  });
}

/** Every object that failed in a release has since been deployed well in some other way. */
function isMendedByHand({ data, endMs = Infinity }: ReleaseItem, lanes: ReadonlyMap<string, Item[]>): boolean {
  const failed = data.objects.filter(({ cause, problem }) => cause ?? problem);
  const isMended = (object: ReleaseRecord['objects'][number]): boolean =>
    (lastGood(lanes.get(laneOfObject(data, object)) ?? [])?.startMs ?? 0) > endMs;
  return failed.length > 0 && failed.every(isMended);
}

export function isSettled({ state }: State): boolean {
  return state === 'healthy' || state === 'stopped' || state === 'removed';
}

function isChange(item: Item): item is RecordItem {
  return item.is === 'record' && item.data.status === 'applied' && item.data.changed?.length !== 0;
}

function isDeploy({ data }: RecordItem): boolean {
  return !NO_DEPLOY.includes(data.verb);
}

/** A release names a job outside the default namespace as `namespace/job`. */
function laneOfObject({ namespace }: ReleaseRecord, { kind, name }: ReleaseRecord['objects'][number]): string {
  const prefix = `${namespace}/`;
  const isPrefixed = namespace !== 'default' && name.startsWith(prefix);
  return laneOf({ kind, namespace, name: isPrefixed ? name.slice(prefix.length) : name });
}

/** By name, so that a service that is removed and made again keeps its lane. */
function laneOf({ kind, namespace, name, id }: Omit<StateRecord | Item['data'], 'front'> & { id?: string }): string {
  return JSON.stringify([kind, namespace, name ?? id]);
}
