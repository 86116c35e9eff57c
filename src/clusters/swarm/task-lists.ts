// Lists the tasks of services again and again. Those that Swarm has given up are most of the bytes, and seldom change.
import { groupBy } from '../../group-by.ts';
import { type Daemon, MAX_FILTER_IDS, type Service, type Task } from './daemon.ts';
import { replicasOf } from './specs.ts';
import { isWanted } from './tasks.ts';
import { declaredIn } from './workload.ts';

const WANTED = { 'desired-state': ['ready', 'running', 'complete'] };
/** Fewer old tasks than this cost less than the second request that a change then takes. */
const MIN_SPARED = 50;
const MAX_AGE_MS = 10_000;

/** What the last whole list showed of one service. */
interface Listed {
  readonly version: number;
  readonly atMs: number;
  readonly wanted: ReadonlySet<string>;
  readonly givenUp: readonly Task[];
}

export class TaskLists {
  readonly #listed = new Map<string, Listed>();

  /**
   * All the tasks, by service. Swarm replaces a server's task in the write that gives it up, so while the service and
   * the ids of its wanted tasks stay the same, no task has joined the old ones.
   */
  async read(daemon: Daemon, services: readonly Service[]): Promise<Map<string, Task[]>> {
    const known = services.filter((service) => this.#isKnown(service));
    const spared = known.reduce((sum, { ID }) => sum + (this.#listed.get(ID)?.givenUp.length ?? 0), 0);
    const brief = new Set(spared < MIN_SPARED ? [] : known);
    const others = services.filter((service) => !brief.has(service));
    const [wanted, whole] = await Promise.all([listTasks(daemon, [...brief], WANTED), this.#readWhole(daemon, others)]);
    const changed: Service[] = [];
    for (const service of brief) {
      const [now = [], last] = [wanted.get(service.ID), this.#listed.get(service.ID) as Listed];
      const isSame = now.length === last.wanted.size && now.every(({ ID }) => last.wanted.has(ID));
      if (isSame) whole.set(service.ID, [...last.givenUp, ...now]);
      else changed.push(service);
    }
    return new Map([...whole, ...(await this.#readWhole(daemon, changed))]);
  }

  /** How many tasks the next read of this service is likely to list, beside old ones that it can spare. */
  countOf(id: string): number {
    const { wanted, givenUp = [] } = this.#listed.get(id) ?? {};
    return (wanted?.size ?? 0) + (givenUp.length < MIN_SPARED ? givenUp.length : 0);
  }

  /** In an empty place, or of a one-shot, a task can come and go between two lists and leave no successor. */
  #isKnown({ ID, Version, Spec }: Service): boolean {
    const last = this.#listed.get(ID);
    if (last?.version !== Version.Index || performance.now() - last.atMs > MAX_AGE_MS) return false;
    return declaredIn(Spec) === 'long-running' && last.wanted.size >= (replicasOf(Spec) ?? 1);
  }

  async #readWhole(daemon: Daemon, services: readonly Service[]): Promise<Map<string, Task[]>> {
    const atMs = performance.now();
    const tasks = await listTasks(daemon, services);
    for (const { ID, Version } of services) {
      const own = tasks.get(ID) ?? [];
      const wanted = new Set(own.filter(isWanted).map((task) => task.ID));
      this.#listed.set(ID, { version: Version.Index, atMs, wanted, givenUp: own.filter((task) => !isWanted(task)) });
    }
    return tasks;
  }
}

export async function listTasks(
  daemon: Daemon,
  services: readonly Service[],
  filters: Record<string, string[]> = {},
): Promise<Map<string, Task[]>> {
  if (services.length === 0) return new Map();
  const ids = services.map(({ ID }) => ID);
  const all = await daemon.list<Task>('tasks', ids.length <= MAX_FILTER_IDS ? { ...filters, service: ids } : filters);
  const byService = groupBy(all, ({ ServiceID }) => ServiceID);
  return new Map(ids.map((id) => [id, byService.get(id) ?? []]));
}
