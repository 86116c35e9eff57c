// A process that can be killed at a chosen point. Its code runs only when a timer or a reply wakes it, and the cluster
// learns of it only through writes. So a kill before each waking and at each write covers both sides of every await.
import { EventEmitter } from 'node:events';
import { running } from '../platform.ts';
import { NO_REPLY } from '../process.ts';
import type { World } from '../world.ts';
import type { Engine } from './engine.ts';

/** The daemon gives up on a write after 20 s. */
const LATEST_MS = 19_000;

/** What becomes of a write whose sender has died, or has lost the connection. */
export const FATES = ['lands', 'lands late', 'is dropped'] as const;
export type Fate = (typeof FATES)[number];

export interface Point {
  /** The write that has just left, as in `update service web`. Without one, the process was about to wake. */
  write?: string;
  /** Two points with the same value leave the same cluster behind, and differ only in their time. */
  leaves: string;
}

export interface Kill {
  /** Its number, or the first write that matches. */
  point: number | RegExp;
  /** Of the write that leaves at that point. Chance decides for any other that is on its way. */
  fate?: Fate;
  lateMs?: number;
}

export class Mortal {
  alive = true;
  readonly points: Point[] = [];
  readonly died: Promise<void>;
  #onDeath: () => void;
  #writesSent = 0;

  constructor(
    private readonly world: World,
    private readonly engine: Engine,
    /** The share of its writes that get no reply. Fewer of its reads get none. */
    private readonly lossRate: number,
    private readonly kill?: Kill,
  ) {
    this.died = new Promise((resolve) => (this.#onDeath = resolve));
  }

  timer = (delayMs: number, callback: () => void) =>
    this.world.timer(delayMs, () => {
      if (!this.#survives()) return;
      running.process = this as any;
      callback();
    });
  monotonicMs = () => this.world.now;
  wallMs = () => this.world.now;
  random = () => this.world.random();

  /** What the front needs of an HttpClient. */
  readonly client: any = {
    fetch: (request, { signal }) => this.#fetch(request, signal),
    /** The model has no events and no logs, as behind a gateway that refuses them. */
    open: () => {
      const reply = Object.assign(new EventEmitter(), { statusCode: 403, resume() {} });
      const request = Object.assign(new EventEmitter(), { end: () => request, destroy() {} });
      this.timer(1, () => ['response', 'close'].map((event) => request.emit(event, reply)));
      return request;
    },
  };

  exit() {
    this.alive = false;
  }

  #fetch(request, signal?: AbortSignal) {
    const { world, engine } = this;
    return new Promise((resolve, reject) => {
      if (!this.alive) return;
      if (signal?.aborted) return reject(NO_REPLY);
      const isWrite = request.method !== 'GET';
      const giveUp = () => reject(NO_REPLY);
      const deliver = (settle: () => void) =>
        this.timer(world.between(1, 10), () => {
          signal?.removeEventListener('abort', giveUp);
          settle();
        });
      signal?.addEventListener('abort', giveUp);
      const chosen = isWrite && !this.#survives(engine.describe(request)) ? this.kill : undefined;
      world.timer(world.between(1, 10), () => {
        if (this.alive && !world.chance(isWrite ? this.lossRate : this.lossRate / 10)) {
          const reply = engine.serve(request);
          return deliver(() => resolve(reply));
        }
        if (this.alive) world.fault('lost reply');
        deliver(giveUp);
        const fate = isWrite ? (chosen?.fate ?? world.pick(FATES)) : 'is dropped';
        if (fate === 'lands') engine.serve(request);
        if (fate !== 'lands late') return;
        world.fault('late write');
        // Half of them come after the lock has expired.
        world.timer(chosen?.lateMs ?? world.between(world.pick([0, 15_000]), LATEST_MS), () => engine.serve(request));
      });
    });
  }

  #survives(write?: string) {
    if (!this.alive) return false;
    if (write) this.#writesSent++;
    const point = this.kill?.point;
    if (typeof point === 'object' ? point.test(write ?? '') : point === this.points.length) {
      this.alive = false;
      this.world.fault('kill');
      this.#onDeath();
    }
    this.points.push({ write, leaves: `${this.engine.state.index} ${this.#writesSent}` });
    return this.alive;
  }
}
