// The recent records and rollouts that `--history` keeps, bounded in bytes. The oldest make room for the newest.
import { LRUCache } from 'lru-cache';
import type { RawHeaders } from '../relay/http/message.ts';
import type { ChangeRecord, RolloutRecord } from './record.ts';

/** What the entry, its string's header and its place in the map cost. */
const ENTRY_OVERHEAD_BYTES = 128;
/** The page shows the present state of so many services and jobs. Each costs the cluster a read. */
const MAX_RECENT = 100;
const MAX_UNDER_WAY = 1024;
/** A caller's token is held no longer than this after its write, even if that never settles. */
export const TOKEN_HELD_MS = 30 * 60_000;

/** A service or job that was changed lately. */
export type Recent = Pick<ChangeRecord, 'front' | 'kind' | 'id' | 'namespace'> & {
  readonly name: string;
  readonly region?: string;
};

/** A write that only its caller's credentials can follow. No reply holds them. */
export interface HeldWrite extends Pick<ChangeRecord, 'seq' | 'actor'> {
  /** Among the recent objects. */
  readonly key: string;
  readonly object: Recent;
  readonly headers: RawHeaders;
  /** The version that it made. */
  readonly version: string;
  readonly atMs: number;
}

/** Held as JSON, whose size is known and which is served as it is. */
export interface HistoryEntry {
  readonly position: number;
  readonly list: 'records' | 'rollouts';
  readonly json: string;
}

export class History {
  readonly startedAt = new Date().toISOString();
  /** The position of the newest entry. */
  newest = 0;
  /** By kind, namespace and name. */
  readonly recent = new LRUCache<string, Recent>({ max: MAX_RECENT });
  /** By `seq`, with room for the undo of each. Whoever follows a write removes it once it has settled. */
  readonly held = new LRUCache<number, HeldWrite>({ max: 2 * MAX_RECENT, ttl: TOKEN_HELD_MS, ttlAutopurge: true });
  /** What the front has said of the write that it is describing. */
  #described: Pick<HeldWrite, 'key' | 'object' | 'headers'> | undefined;
  /** By object. `lostAt` is when its follower lost the cluster. */
  readonly #underWay = new LRUCache<string, { rollout: RolloutRecord; lostAt?: string }>({ max: MAX_UNDER_WAY });
  readonly #maxBytes: number;
  /** By position, which counts up without gaps. */
  readonly #entries = new Map<number, HistoryEntry>();
  #bytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get dropped(): number {
    return this.newest - this.#entries.size;
  }

  addRecord(record: ChangeRecord): void {
    this.#add('records', JSON.stringify(record));
    if (record.kind === 'service' && record.status === 'applied') this.noteRecent(record);
  }

  addRollout(rollout: RolloutRecord): void {
    const key = `${rollout.front} ${rollout.id}`;
    const { lostAt, rollout: last } = this.#underWay.get(key) ?? {};
    const isEndUnseen = lostAt && rollout.endedAt && last?.startedAt === rollout.startedAt;
    this.#add('rollouts', JSON.stringify(isEndUnseen ? { ...rollout, endedAt: lostAt, isEndUnseen: true } : rollout));
    if (rollout.endedAt) this.#underWay.delete(key);
    else this.#underWay.set(key, { rollout });
    if (rollout.kind === 'service') this.noteRecent(rollout);
  }

  /** A front gives `headers` while it describes a write whose caller sent credentials. */
  noteRecent(subject: Omit<Recent, 'name'> & { readonly name?: string }, headers?: RawHeaders): void {
    const { front, kind, id, name, namespace, region } = subject;
    if (name === undefined) return;
    const key = JSON.stringify([kind, namespace, name]);
    const object = { front, kind, id, name, namespace, region };
    this.recent.set(key, object);
    this.#described = headers && { key, object, headers };
  }

  /** Called as soon as the front has described a write, to tie its credentials to that write and no other. */
  noteDescribed({ seq, actor, newVersion: version }: ChangeRecord): void {
    if (this.#described && version) this.held.set(seq, { ...this.#described, seq, actor, version, atMs: Date.now() });
    this.#described = undefined;
  }

  /** A follower has lost its cluster, so nobody knows whether the rollouts there still run. */
  loseSight(front: string): void {
    const now = new Date().toISOString();
    for (const each of this.#underWay.values()) {
      if (each.rollout.front !== front || each.lostAt) continue;
      each.lostAt = now;
      this.#add('rollouts', JSON.stringify({ ...each.rollout, state: 'unknown', endedAt: now, isEndUnseen: true }));
    }
  }

  /** The follower has listed everything again. A rollout of which it had no news still runs. */
  regainSight(front: string): void {
    const lost = [...this.#underWay.values()].filter(({ rollout, lostAt }) => lostAt && rollout.front === front);
    for (const { rollout } of lost) this.addRollout(rollout);
  }

  /** Oldest first. */
  after(position: number): HistoryEntry[] {
    const found: HistoryEntry[] = [];
    for (let next = Math.max(position, this.dropped) + 1; next <= this.newest; next++) {
      const entry = this.#entries.get(next);
      if (entry) found.push(entry);
    }
    return found;
  }

  #add(list: HistoryEntry['list'], json: string): void {
    const entry = { position: ++this.newest, list, json };
    this.#entries.set(entry.position, entry);
    this.#bytes += bytesOf(entry);
    while (this.#bytes > this.#maxBytes) {
      const oldest = this.#entries.get(this.dropped + 1) ?? entry;
      this.#entries.delete(oldest.position);
      this.#bytes -= bytesOf(oldest);
    }
  }
}

/** V8 spends two bytes on every character of a string that has one beyond Latin-1. */
function bytesOf({ json }: HistoryEntry): number {
  return ENTRY_OVERHEAD_BYTES + (/[\u0100-\uffff]/.test(json) ? 2 : 1) * json.length;
}
