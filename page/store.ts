// What the page has fetched from /history, in the form that it draws.
import type { ChangeRecord, HistoryReply, RolloutRecord } from '../src/telemetry/record.ts';
import { type Tone, toneOf, wordsOf } from './words.ts';

/** More than the sidecar keeps by default. A page that stays open for weeks drops its oldest too. */
const MAX_ITEMS = 30_000;

interface Placed {
  readonly key: string;
  /** The same for everything about one object, through whichever front. */
  readonly lane: string;
  readonly tone: Tone;
  /** In lower case, for the search. */
  readonly words: string;
  readonly startMs: number;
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
}

export type Item = RecordItem | RolloutItem;

export function recordKey(seq: number): string {
  return `record ${seq}`;
}

export class Store {
  readonly items = new Map<string, Item>();
  /** By the sidecar's clock, which the browser's may not agree with. */
  nowMs = 0;
  dropped = 0;
  #startedAt: string | undefined;
  #next = 0;

  /** Resolves to whether anything is new. */
  async refresh(): Promise<boolean> {
    const response = await fetch(`history?after=${this.#next}&limit=${MAX_ITEMS}`, {
      signal: AbortSignal.timeout(30_000),
    });
    const reply = (await response.json()) as HistoryReply;
    const isOtherProcess = reply.startedAt !== this.#startedAt;
    this.#startedAt = reply.startedAt;
    if (isOtherProcess && this.#next > 0) {
      this.items.clear();
      this.#next = 0;
      await this.refresh();
      return true;
    }
    this.#next = reply.next;
    this.nowMs = Date.parse(reply.now);
    this.dropped = reply.dropped;
    const added = [...reply.records.map(recordItem), ...reply.rollouts.map(rolloutItem)];
    for (const item of added) this.items.set(item.key, item);
    for (const key of this.items.keys()) {
      if (this.items.size <= MAX_ITEMS) break;
      this.items.delete(key);
    }
    return isOtherProcess || added.length > 0;
  }
}

function recordItem(data: ChangeRecord): RecordItem {
  const startMs = Date.parse(data.time);
  const item = { is: 'record', data, startMs, endMs: startMs + data.waitMs + data.upstreamMs } as const;
  return { ...item, key: recordKey(data.seq), lane: laneOf(data), tone: toneOf(data), words: wordsOf(data) };
}

function rolloutItem(data: RolloutRecord): RolloutItem {
  const endMs = data.endedAt === undefined ? undefined : Date.parse(data.endedAt);
  const item = { is: 'rollout', data, startMs: Date.parse(data.startedAt), endMs } as const;
  return {
    ...item,
    key: `rollout ${data.id} ${data.startedAt}`,
    lane: laneOf(data),
    tone: toneOf(data),
    words: wordsOf(data),
  };
}

/** By name, so that a service that is removed and made again keeps its lane. */
function laneOf({ kind, namespace, name, id }: ChangeRecord | RolloutRecord): string {
  return JSON.stringify([kind, namespace, name ?? id]);
}
