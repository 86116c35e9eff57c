// One life of a sidecar or of a `run`: its clock, its connections, and the faults that can strike it.
import { NotSent } from '../../src/guard/contract.ts';
import { HttpError, NoReply } from '../../src/relay/http/message.ts';
import { running } from './platform.ts';
import type { World } from './world.ts';

const START_UP_MS = 100;

export const NO_REPLY = new NoReply(502, 'no reply came');

/** What a request tells the history, which the process that made it cannot know. */
interface Tap<Reply> {
  /** The upstream has the request, and the connection has broken. */
  cut?(): void;
  /** The upstream has acted on the request. Without a reply, it will never get it. */
  ended?(reply?: Reply): void;
}

/** It is also the Clock of the code that it runs. */
export class Process {
  alive = true;
  readonly onKill = new Set<() => void>();
  readonly #world: World;
  #paused = false;
  #deferred: (() => void)[] = [];
  #suspendedMs = 0;
  #cutOffUntil = 0;

  constructor(world: World) {
    this.#world = world;
  }

  timer = (delayMs: number, callback: () => void) => {
    let cancelled = false;
    const run = () => {
      if (cancelled || !this.alive) return;
      if (this.#paused) return void this.#deferred.push(run);
      running.process = this;
      callback();
    };
    const cancel = this.#world.timer(delayMs, run);
    return () => {
      cancelled = true;
      cancel();
    };
  };
  monotonicMs = () => this.#world.now - this.#suspendedMs;
  wallMs = () => this.#world.now;
  random = () => this.#world.random();

  /** Half of all pauses are a suspended machine's, whose monotonic clock stands still. */
  pause(durationMs: number) {
    if (this.#paused || !this.alive) return;
    this.#world.fault('pause');
    if (this.#world.chance(0.5)) this.#suspendedMs += durationMs;
    this.runNothingFor(durationMs);
  }

  runNothingFor(durationMs: number) {
    const world = this.#world;
    this.#paused = true;
    world.timer(durationMs, () => {
      this.#paused = false;
      for (const run of this.#deferred.splice(0)) world.timer(world.random(), run);
    });
  }

  kill() {
    if (!this.alive) return;
    this.#world.fault('kill');
    this.alive = false;
    for (const notify of this.onKill) notify();
  }

  cutOff(durationMs: number) {
    this.#world.fault('partition');
    this.#cutOffUntil = this.#world.now + durationMs;
  }

  /** A request to the upstream, where `serve` answers it. One that was given up still arrives. */
  request<T>(serve: () => T | Promise<T>, signal?: AbortSignal, tap?: Tap<T>): Promise<T> {
    const world = this.#world;
    return new Promise((resolve, reject) => {
      const giveUp = () => reject(NO_REPLY);
      if (signal?.aborted || world.now < this.#cutOffUntil) {
        tap?.ended?.();
        return void this.timer(signal?.aborted ? 0 : 200, giveUp);
      }
      signal?.addEventListener('abort', giveUp);
      const deliver = (settle: () => void) =>
        this.timer(world.latency(), () => {
          signal?.removeEventListener('abort', giveUp);
          settle();
        });
      world.timer(world.latency(), () => {
        const loses = world.losesReply();
        // The connection breaks once the upstream has the request, perhaps long before it acts.
        if (loses) {
          tap?.cut?.();
          deliver(giveUp);
        }
        const answer = (reply: T) => {
          tap?.ended?.(reply);
          if (!loses) deliver(() => resolve(reply));
        };
        const reply = serve();
        if (reply instanceof Promise) void reply.then(answer);
        else answer(reply);
      });
    });
  }

  /** A client's call to this process. Undefined if that fails, or the process dies. */
  accept<T>(handle: () => Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const end = (reply?: T) => {
        this.onKill.delete(end);
        this.#world.timer(0.1, () => resolve(reply));
      };
      if (!this.alive) return end();
      this.onKill.add(end);
      // Any other error is a bug, and fails the seed.
      const fail = (error) => (error instanceof HttpError || error instanceof NotSent ? end() : reject(error));
      this.timer(0.1, () => void handle().then(end, fail));
    });
  }
}

/** Pauses, cuts off or kills a process. */
export function strike(world: World, victim: Process, { mayKill = true } = {}) {
  const durationMs = world.between(0, world.pick([300, 5_000, 25_000]));
  const fault = world.pick(mayKill ? ['pause', 'cutOff', 'kill'] : ['pause', 'cutOff']);
  victim[fault](durationMs);
}

/** Gives the sidecar of a member. One that was killed is started again, with an empty memory. */
export function supervise<T extends { process: Process }>(start: (member: number) => T) {
  const sidecars: T[] = [];
  return (member: number) => {
    if (!sidecars[member]?.process.alive) (sidecars[member] = start(member)).process.runNothingFor(START_UP_MS);
    return sidecars[member];
  };
}
