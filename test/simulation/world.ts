// Time and chance for one seed. Nothing else decides the order of events, so a seed replays exactly.
import { EventQueue } from './event-queue.ts';
import { running } from './platform.ts';

/** No workload takes a day, so one that is still going then will never end. */
const END_OF_TIME_MS = 86_400_000;
const RESOLVED = Promise.resolve();

export type Tally = Record<string, number>;

/** What a workload found. `histories` is what its checker was given. */
export interface Findings {
  violations: { kind: string; detail: string }[];
  excused: { kind: string; reason: string }[];
  /** By front, as the checker counts. */
  counts: Record<string, Tally>;
  histories: unknown[];
}

export class World {
  now = 0;
  readonly faults: Tally = {};
  faultCount = 0;
  /** What the guard said about each write. It is only reported: the checker never sees it. */
  readonly outcomes: Tally = {};
  /** A checksum of the time of every event so far. */
  trace = 0;
  /** The longest that a message can take. */
  maxDelayMs = 8_000;
  readonly #events = new EventQueue();
  #state: number;
  readonly #lossRate: number;
  readonly #delayRate: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x85ebca6b);
    this.#lossRate = this.pick([0, 0.002, 0.02]);
    this.#delayRate = this.pick([0, 0.002, 0.02]);
  }

  /** SplitMix32. The lab's generator hashes with MD5, which would take most of the run. */
  random = () => {
    let bits = (this.#state = (this.#state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
  };
  chance = (probability: number) => this.random() < probability;
  between = (low: number, high: number) => low + this.random() * (high - low);
  pick = <T>(items: readonly T[]) => items[Math.floor(this.random() * items.length)];

  fault(name: string) {
    this.faults[name] = (this.faults[name] ?? 0) + 1;
    this.faultCount++;
  }

  outcome(name: string) {
    this.outcomes[name] = (this.outcomes[name] ?? 0) + 1;
  }

  /** Returns the function that cancels it. */
  timer(delayMs: number, run: () => void) {
    const event = this.#events.add(this.now + Math.max(0, delayMs), run);
    return () => void (event.run = undefined);
  }

  sleep = (delayMs: number) => new Promise<void>((resolve) => this.timer(delayMs, resolve));

  /** Runs the tasks, and calls each of `meanwhile` again and again while they last. Returns when nothing is left to happen. */
  async run(tasks: Promise<unknown>[], ...meanwhile: [everyMs: number, act: () => void][]) {
    let ending: { error?: unknown } | undefined;
    Promise.all(tasks).then(
      () => (ending = {}),
      (error) => (ending = { error }),
    );
    const repeat = (everyMs: number, act: () => void) =>
      this.timer(this.between(0, 2 * everyMs), () => {
        if (ending) return;
        act();
        repeat(everyMs, act);
      });
    for (const [everyMs, act] of meanwhile) repeat(everyMs, act);
    await this.#runEvents();
    if (ending?.error) throw ending.error;
    if (!ending || this.now >= END_OF_TIME_MS) throw new Error('the workload never ended');
  }

  #runEvents() {
    return new Promise<void>((resolve, reject) => {
      // A tick that is queued from a promise's callback runs only when no such callback is left. So all that one event
      // sets off has happened before the next.
      const queueStep = () => process.nextTick(step);
      const step = () => {
        running.process = undefined;
        const event = this.#events.next();
        if (!event || this.now >= END_OF_TIME_MS) return resolve();
        this.now = event.at;
        this.trace = (Math.imul(this.trace, 31) + Math.floor(event.at * 1000)) | 0;
        try {
          event.run();
          void RESOLVED.then(queueStep);
        } catch (error) {
          reject(error);
        }
      };
      void RESOLVED.then(queueStep);
    });
  }

  latency() {
    if (!this.chance(this.#delayRate)) return this.between(0.2, 5);
    this.fault('delay');
    return this.between(50, this.maxDelayMs);
  }

  losesReply() {
    const loses = this.chance(this.#lossRate);
    if (loses) this.fault('lost reply');
    return loses;
  }
}
