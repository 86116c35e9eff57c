// One reading of the cluster at a time, shared by every rollout that is being followed.
// A service's event, such as the end of its rollout, brings the next reading forward. The Engine API has no events for
// tasks, so readings also come a few times a second.
import type { ClientRequest } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { field } from '../../../json/value.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import type { RawHeaders } from '../../../relay/http/message.ts';
import { Daemon, type Node, type Service, type Task } from './daemon.ts';
import { constraintsOf, isGlobal } from './placement.ts';

const TASK_POLL_MS = 250;
const EVENTS = `/events?filters=${encodeURIComponent(JSON.stringify({ type: ['service'] }))}`;

/** One service as it was read. Its tasks were read after it. */
export interface Reading {
  /** Absent if it is gone. */
  readonly service: Service | undefined;
  readonly tasks: readonly Task[];
  /** Empty unless some service's placement depends on them. */
  readonly nodes: readonly Node[];
  /** By the monotonic clock. */
  readonly startedAt: number;
  readonly endedAt: number;
}

interface Waiter {
  readonly id: string;
  resolve(reading: Reading): void;
  reject(error: unknown): void;
}

export class Readings {
  readonly #client: HttpClient;
  readonly #headers: RawHeaders;
  readonly #waiters = new Set<Waiter>();
  #running = false;
  #events: ClientRequest | undefined;
  /** Fires at the first event since the latest reading began. */
  #news = new AbortController();

  constructor(client: HttpClient, headers: RawHeaders) {
    this.#client = client;
    this.#headers = headers;
  }

  /** A reading that begins after this call. */
  next(id: string, signal: AbortSignal): Promise<Reading> {
    signal.throwIfAborted();
    let leave = (): void => undefined;
    const reading = new Promise<Reading>((resolve, reject) => {
      const waiter = { id, resolve, reject };
      leave = () => {
        this.#waiters.delete(waiter);
        reject(new Error('the wait has ended'));
      };
      signal.addEventListener('abort', leave);
      this.#waiters.add(waiter);
    });
    if (!this.#running) void this.#run();
    return reading.finally(() => signal.removeEventListener('abort', leave));
  }

  /** Brings the next reading forward. */
  hurry(): void {
    this.#news.abort();
  }

  async #run(): Promise<void> {
    this.#running = true;
    // The other rollouts start to wait in this same tick.
    await sleep(0);
    while (this.#waiters.size > 0) {
      const waiters = [...this.#waiters];
      this.#waiters.clear();
      this.#news = new AbortController();
      this.#subscribe();
      const startedAt = performance.now();
      await this.#read(waiters, startedAt).catch((error: unknown) => {
        for (const waiter of waiters) waiter.reject(error);
      });
      // However many events come, the managers get as long a rest as the reading took, up to the usual pause.
      const restMs = Math.min(performance.now() - startedAt, TASK_POLL_MS);
      await sleep(restMs);
      await sleep(TASK_POLL_MS - restMs, undefined, { signal: this.#news.signal }).catch(() => undefined);
    }
    this.#events?.destroy();
    this.#events = undefined;
    this.#running = false;
  }

  async #read(waiters: readonly Waiter[], startedAt: number): Promise<void> {
    const daemon = new Daemon(this.#client, { headers: this.#headers });
    const ids = [...new Set(waiters.map(({ id }) => id))];
    const services = await daemon.list<Service>('services', { id: ids });
    const needsNodes = services.some(({ Spec }) => isGlobal(Spec) || constraintsOf(field(Spec, 'TaskTemplate')).length);
    const [tasks, nodes] = await Promise.all([
      daemon.tasks(services.map(({ ID }) => ID)),
      needsNodes ? daemon.list<Node>('nodes') : [],
    ]);
    const endedAt = performance.now();
    for (const waiter of waiters) {
      const service = services.find(({ ID }) => ID === waiter.id);
      const own = tasks.filter(({ ServiceID }) => ServiceID === waiter.id);
      waiter.resolve({ service, tasks: own, nodes, startedAt, endedAt });
    }
  }

  /** Events only save time, so a stream that fails is just opened again. One that a gateway refuses is not. */
  #subscribe(): void {
    if (this.#events) return;
    const events = this.#client.open({ method: 'GET', target: EVENTS, headers: this.#headers }, {});
    const forget = (): void => {
      if (this.#events === events) this.#events = undefined;
    };
    events.on('error', forget).on('response', (reply) => {
      reply.on('error', () => undefined).resume();
      if (reply.statusCode === 200) reply.on('data', () => this.hurry()).on('close', forget);
    });
    this.#events = events.end();
  }
}
