// One reading of the cluster at a time, shared by every rollout that is being followed.
// A service's event, such as the end of its rollout, brings the next reading forward. The Engine API has no events for
// tasks, so readings also come a few times a second. Services that are healthy or cannot be placed take turns in them.
import type { ClientRequest } from 'node:http';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HttpClient } from '../../relay/http/client.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import { Rota } from '../rota.ts';
import { type Daemon, MAX_FILTER_IDS, type Node, type Service, type Task } from './daemon.ts';
import type { Check, LocalNode } from './local-node.ts';
import { constraintsOf } from './placement.ts';
import { isGlobal } from './specs.ts';
import { listTasks, TaskLists } from './task-lists.ts';
import { hasEnded } from './tasks.ts';

const TASK_POLL_MS = 250;
/** Of each kind at rest, a reading takes so many services and tasks. Each is about a kilobyte. */
const RESTING_PER_READING = 50;
/** A service that was read this recently may begin a reading. */
const OFFER_MS = 200;
const EVENTS = `/events?filters=${encodeURIComponent(JSON.stringify({ type: ['service'] }))}`;

/** One service as it was read. Its tasks were read after it. */
export interface Reading {
  /** Absent if it is gone. */
  readonly service: Service | undefined;
  readonly tasks: readonly Task[];
  /** Up to date only if some service's placement depends on them. */
  readonly nodes: readonly Node[];
  /** By task id. */
  readonly checks: Readonly<Record<string, Check>>;
  /** By the monotonic clock. */
  readonly startedAt: number;
  readonly endedAt: number;
}

/** Why a service need not be in every reading. */
export type Rest = 'healthy' | 'unplaced';

interface Source {
  readonly client: HttpClient;
  readonly headers: RawHeaders;
  readonly node: LocalNode;
  daemon(): Daemon;
}

interface Waiter {
  readonly id: string;
  resolve(reading: Reading): void;
  reject(error: unknown): void;
}

export class Readings {
  readonly #source: Source;
  readonly #followsEvents: boolean;
  readonly #waiters = new Set<Waiter>();
  readonly #tasks = new TaskLists();
  /** Apart, so that the last service that a wait needs does not queue behind hundreds of healthy ones. */
  readonly #rotas = { healthy: new Rota(RESTING_PER_READING), unplaced: new Rota(RESTING_PER_READING) };
  /** The services that an event has named since the latest reading began. */
  readonly #mentioned = new Set<string>();
  readonly #offers = new Map<string, { readonly service: Service; readonly atMs: number }>();
  #nodes: readonly Node[] | undefined;
  #running = false;
  #events: ClientRequest | undefined;
  /** Fires at the first event since the latest reading began. */
  #news = new AbortController();

  constructor(source: Source, { followsEvents }: { readonly followsEvents: boolean }) {
    this.#source = source;
    this.#followsEvents = followsEvents;
  }

  /** Services as they were read after the command's writes. A wait that begins at once need not read them again. */
  offer(services: readonly Service[]): void {
    for (const service of services) {
      const earlier = this.#offers.get(service.ID)?.service.Version.Index ?? 0;
      if (service.Version.Index >= earlier) this.#offers.set(service.ID, { service, atMs: performance.now() });
    }
  }

  forgetOffers(): void {
    this.#offers.clear();
  }

  /** A reading that begins after this call, or with what has just been offered. */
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

  /** Resolves when the service is to be read again: in its turn, after an event, or when `hurry` fires. */
  async rest(id: string, why: Rest, hurry: AbortSignal): Promise<void> {
    const resting = this.#rotas[why].rest(id, 1 + this.#tasks.countOf(id), hurry);
    if (!this.#running) void this.#run();
    await resting;
    if (hurry.aborted) this.#news.abort();
  }

  /** What has made room for one service may have made room for all. */
  wakeUnplaced(): void {
    this.#rotas.unplaced.wake();
  }

  async #run(): Promise<void> {
    this.#running = true;
    const rotas = Object.values(this.#rotas);
    while (this.#waiters.size > 0 || rotas.some(({ size }) => size > 0)) {
      for (const rota of rotas) {
        rota.wake((id) => this.#mentioned.has(id));
        rota.turn();
      }
      this.#mentioned.clear();
      // The rollouts that were woken, and any others, start to wait in this same tick.
      await sleep(0);
      const waiters = [...this.#waiters];
      this.#waiters.clear();
      this.#news = new AbortController();
      if (this.#followsEvents) this.#subscribe();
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
    if (waiters.length === 0) return;
    const daemon = this.#source.daemon();
    const ids = new Set(waiters.map(({ id }) => id));
    const isFew = ids.size <= MAX_FILTER_IDS;
    const offered = [...this.#offers.values()].flatMap(({ service, atMs }) =>
      ids.has(service.ID) && startedAt - atMs <= OFFER_MS ? service : [],
    );
    this.forgetOffers();
    const listed =
      offered.length === ids.size ? offered : await daemon.list<Service>('services', isFew ? { id: [...ids] } : {});
    const services = new Map(listed.filter(({ ID }) => ids.has(ID)).map((service) => [service.ID, service]));
    const isPlaced = ({ Spec }: Service): boolean => isGlobal(Spec) || constraintsOf(Spec.TaskTemplate).length > 0;
    const found = [...services.values()];
    const [tasks, nodes] = await Promise.all([
      this.#followsEvents ? this.#tasks.read(daemon, found) : listTasks(daemon, found),
      found.some(isPlaced) ? daemon.list<Node>('nodes') : this.#nodes,
    ]);
    const endedAt = performance.now();
    const own = [...tasks.values()].flat();
    // A failure is reported with its node's name, or else with the node's id.
    const mayFail = own.some((task) => hasEnded(task) && task.Status.State !== 'shutdown');
    this.#nodes = nodes ?? (mayFail ? await daemon.list<Node>('nodes').catch(() => []) : undefined);
    const shared = { nodes: this.#nodes ?? [], checks: await this.#source.node.checksOf(own), startedAt, endedAt };
    for (const waiter of waiters)
      waiter.resolve({ ...shared, service: services.get(waiter.id), tasks: tasks.get(waiter.id) ?? [] });
  }

  /** Events only save time, so a stream that fails is just opened again. One that a gateway refuses is not. */
  #subscribe(): void {
    if (this.#events) return;
    const { client, headers } = this.#source;
    const events = client.open({ method: 'GET', target: EVENTS, headers }, {});
    const forget = (): void => {
      if (this.#events === events) this.#events = undefined;
    };
    const note = (line: string): void => {
      this.#mentioned.add(unlessThrown(() => (JSON.parse(line) as { Actor: { ID: string } }).Actor.ID) ?? '');
      this.#news.abort();
    };
    events.on('error', forget).on('response', (reply) => {
      reply.on('error', () => undefined).resume();
      if (reply.statusCode === 200)
        createInterface({ input: reply.on('close', forget) })
          .on('error', forget)
          .on('line', note);
    });
    this.#events = events.end();
  }
}
