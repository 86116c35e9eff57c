// What the page has fetched from the sidecar.
import type { ChangeRecord, HistoryReply, PresentReply, RolloutRecord } from '../src/telemetry/record.ts';
import { type Item, itemsOf, recordKey, rolloutKey } from './items.ts';
import { readablePath } from './words.ts';

/** More than the sidecar keeps by default. A page that stays open for weeks drops its oldest too. */
const MAX_ITEMS = 30_000;
const TIMEOUT_MS = 30_000;
/** A state that is older than this is shown with its time. */
const FRESH_MS = 60_000;

export class Store {
  /** Oldest first. */
  items: ReadonlyMap<string, Item> = new Map();
  gaps: PresentReply['gaps'] = [];
  isPending = true;
  /** By the sidecar's clock, which the browser's may not agree with. */
  nowMs = 0;
  dropped = 0;
  /** When the sidecar's process began. */
  startedAt: string | undefined;
  readonly #kept = new Map<string, ChangeRecord | RolloutRecord>();
  #present = '';
  #next = 0;

  /** Resolves to whether anything is new. If it rejects, nothing has changed. */
  async refresh(): Promise<boolean> {
    const after = (position: number): Promise<HistoryReply> => get(`history?after=${position}&limit=${MAX_ITEMS}`);
    const present = await get<PresentReply>('present');
    let reply = await after(this.#next);
    const isOtherProcess = reply.startedAt !== this.startedAt;
    if (isOtherProcess && this.#next > 0) reply = await after(0);
    if (isOtherProcess) this.#kept.clear();
    this.startedAt = reply.startedAt;
    this.#next = reply.next;
    this.nowMs = Date.parse(reply.now);
    this.dropped = reply.dropped;
    this.gaps = present.gaps;
    this.isPending = present.isPending;
    for (const record of reply.records) {
      const [changed, paths] = [record.changed?.map(readablePath), record.paths.map(readablePath)];
      this.#kept.set(recordKey(record.seq), { ...record, changed, paths });
    }
    for (const rollout of reply.rollouts) this.#kept.set(rolloutKey(rollout), rollout);
    for (const key of this.#kept.keys()) {
      if (this.#kept.size <= MAX_ITEMS) break;
      this.#kept.delete(key);
    }
    // A new reading of the same state is no news.
    const text = JSON.stringify(present, (key, value: unknown) =>
      key === 'readAt' ? this.nowMs - Date.parse(String(value)) < FRESH_MS : value,
    );
    const isNew = isOtherProcess || text !== this.#present || reply.records.length + reply.rollouts.length > 0;
    this.#present = text;
    if (isNew) this.items = itemsOf([...this.#kept.values()], present, this.nowMs - FRESH_MS);
    return isNew;
  }
}

async function get<Reply>(path: string): Promise<Reply> {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`the sidecar answered ${response.status}`);
  return (await response.json()) as Reply;
}
