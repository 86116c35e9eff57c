// A model of the Nomad variable that is a job's lock. Nomad does not fence a job's writes with it.
import type { LockEvent } from '../lab/guarded-cluster/history.ts';
import type { World } from './world.ts';

/** Nomad frees a lock that is not renewed after twice its TTL. */
const EXPIRY_MS = 20_000;

export const reply = (status: number, body = '') => ({ status, headers: [], body: Buffer.from(body) });
const [OK, CONFLICT] = [reply(200), reply(409)];
const MISSING = reply(404, "variable doesn't exist");
const UNLOCKED = reply(400, "variable doesn't hold a lock");

export class LockVariable {
  readonly #world: World;
  readonly #events: LockEvent[];
  #exists = false;
  #index = 0;
  #holder: { id: string; renewedAt: number } | undefined;
  /** By member. */
  readonly #lastGrants: string[] = [];

  constructor(world: World, events: LockEvent[]) {
    this.#world = world;
    this.#events = events;
  }

  serve(member: number, method: string, query: Record<string, string> = {}, id?: string) {
    const { now } = this.#world;
    if (this.#holder && now - this.#holder.renewedAt >= EXPIRY_MS) this.#setHolder(undefined);
    if ('lock-acquire' in query) {
      if (this.#holder) return CONFLICT;
      this.#setHolder({ id, renewedAt: now });
      this.#lastGrants[member] = id;
      this.#events.push({ member, action: 'granted', at: now });
      return OK;
    }
    if ('lock-release' in query && this.#lastGrants[member] === id) {
      this.#events.push({ member, action: 'released', at: now });
    }
    if (!this.#exists) return MISSING;
    if (method === 'GET') return this.#metadata();
    if (method === 'DELETE') {
      if (this.#holder || query.cas !== String(this.#index)) return CONFLICT;
      this.#exists = false;
      return OK;
    }
    if ('lock-renew' in query) {
      if (this.#holder?.id !== id) return CONFLICT;
      this.#holder.renewedAt = now;
      return OK;
    }
    if (this.#holder?.id !== id) return this.#holder ? CONFLICT : UNLOCKED;
    this.#setHolder(undefined);
    return this.#metadata();
  }

  #setHolder(holder: { id: string; renewedAt: number } | undefined) {
    this.#holder = holder;
    this.#exists = true;
    this.#index++;
  }

  #metadata() {
    return reply(200, `{"ModifyIndex":${this.#index}}`);
  }
}
