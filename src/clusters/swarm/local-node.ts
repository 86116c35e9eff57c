// What the daemon at hand knows and the Swarm does not: its images, and the containers of its own tasks.
import { field, type Json } from '../../json/value.ts';
import type { Limiter } from '../../limiter.ts';
import { PermanentError } from '../../release/contract.ts';
import { Batcher } from '../batcher.ts';
import { type Daemon, type DaemonCall, decode, MAX_FILTER_IDS, type Task } from './daemon.ts';
import { imageOf } from './specs.ts';
import { hasEnded, isRunning } from './tasks.ts';

/** A task's health check. Swarm itself does not say that a task has one, or that one stopped it. */
export interface Check {
  /** The check of the task's image, whose fields the spec's own override. */
  readonly ofImage?: Json;
  /** The probes that had failed in a row when the container ended, and the last one's result. */
  readonly ending?: { readonly failures: number; readonly exitCode?: number; readonly output?: string };
}

interface Image {
  readonly Id: string;
  readonly Config?: { readonly Healthcheck?: Json };
}

interface Container {
  readonly State: {
    readonly Health?: {
      readonly FailingStreak: number;
      readonly Log?: readonly { readonly ExitCode: number; readonly Output: string }[] | null;
    };
  };
}

export class LocalNode {
  readonly #daemon: () => Daemon;
  readonly #slots: Limiter;
  /** The id of each container's image. Their own ids are twice as long as a service's. */
  readonly #builds = new Batcher(MAX_FILTER_IDS / 2, async (id) => {
    const query = { all: '1', filters: JSON.stringify({ id }) };
    const containers = await this.#read<{ Id: string; ImageID: string }[]>({ route: 'GET /containers/json', query });
    return new Map(containers?.map(({ Id, ImageID }) => [Id, ImageID]));
  });
  readonly #answers = new Map<string, Promise<unknown>>();

  constructor(daemon: () => Daemon, slots: Limiter) {
    this.#daemon = daemon;
    this.#slots = slots;
  }

  /** By task id, for the tasks whose fate may hang on a health check. A task is left out if its image is not here. */
  async checksOf(tasks: readonly Task[]): Promise<Record<string, Check>> {
    const inDoubt = tasks.filter(
      ({ Status }) => Status.State === 'starting' || Status.State === 'complete' || Status.Err?.includes('unhealthy'),
    );
    const checks = await Promise.all(inDoubt.map(async (task) => [task.ID, await this.#checkOf(task)] as const));
    return Object.fromEntries(checks.filter((entry): entry is [string, Check] => entry[1] !== undefined));
  }

  /** The id of the image that one of these tasks runs on this node. */
  async buildRunBy(tasks: readonly Task[]): Promise<string | undefined> {
    const running = tasks.filter(isRunning);
    const here = running.length > 0 ? await this.id() : undefined;
    const task = running.find(({ NodeID }) => NodeID === here);
    return task && this.#builds.get(task.Status.ContainerStatus?.ContainerID ?? task.ID);
  }

  /** The id of the image that has this name now. */
  async buildNamed(name: string): Promise<string | undefined> {
    return (await this.#read<Image>({ route: 'GET /images/{name}/json', id: name }))?.Id;
  }

  async #checkOf(task: Task): Promise<Check | undefined> {
    const name = imageOf(task.Spec);
    const isHere = task.NodeID === (await this.id());
    // An image that was missing may have been pulled by the time that a task starts here.
    const image = await this.#once<Image>(`${isHere} ${name}`, { route: 'GET /images/{name}/json', id: name });
    const ofImage = image?.Config?.Healthcheck;
    const isChecked = ofImage ?? field(task.Spec, 'ContainerSpec', 'Healthcheck');
    if (!isHere || !isChecked || !hasEnded(task)) return image && { ofImage };
    const health = (await this.#once<Container>(task.ID, containerOf(task)))?.State.Health;
    const last = health?.Log?.findLast(({ ExitCode }) => ExitCode !== 0);
    return {
      ofImage,
      ending: health && { failures: health.FailingStreak, exitCode: last?.ExitCode, output: last?.Output },
    };
  }

  async id(): Promise<string | undefined> {
    return (await this.#once<{ Swarm?: { NodeID?: string } }>('info', { route: 'GET /info' }))?.Swarm?.NodeID;
  }

  #once<T>(key: string, call: DaemonCall): Promise<T | undefined> {
    const known = this.#answers.get(key);
    if (known) return known as Promise<T | undefined>;
    const answer = this.#read<T>(call);
    this.#answers.set(key, answer);
    answer.catch(() => this.#answers.delete(key));
    return answer;
  }

  /** Undefined if it is not there, or a gateway lets only the Swarm's routes through. A deploy can do without. */
  async #read<T>(call: DaemonCall): Promise<T | undefined> {
    try {
      const reply = await this.#slots.run(() => this.#daemon().call(call));
      return reply.status === 200 ? decode<T>(reply) : undefined;
    } catch (error) {
      if (error instanceof PermanentError) return undefined;
      throw error;
    }
  }
}

function containerOf({ ID, Status }: Task): DaemonCall {
  return { route: 'GET /containers/{name}/json', id: Status.ContainerStatus?.ContainerID ?? ID };
}
