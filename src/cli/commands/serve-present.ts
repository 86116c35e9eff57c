// `serve --history`: asks the clusters for their stored releases, and how what was changed lately runs now.
// It sends no credential of the sidecar's. A job is read with the token that last wrote it, while that is held.
import { LRUCache } from 'lru-cache';
import { sleep, systemClock, withTimeout } from '../../abort.ts';
import { NomadCluster } from '../../clusters/nomad/cluster.ts';
import { jobState } from '../../clusters/nomad/present.ts';
import type { State } from '../../clusters/present.ts';
import { SwarmCluster } from '../../clusters/swarm/cluster.ts';
import { serviceStates } from '../../clusters/swarm/present.ts';
import { readSwarmOptions } from '../../fronts/shared/swarm/flags.ts';
import { groupBy } from '../../group-by.ts';
import { HttpClient } from '../../relay/http/client.ts';
import { PermanentError } from '../../release/contract.ts';
import type { Values } from '../../settings/setting.ts';
import type { History, Recent } from '../../telemetry/history.ts';
import type { PresentReply, StateRecord } from '../../telemetry/record.ts';
import { shown } from '../../telemetry/truncate.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { type Named, readReleases } from './serve-releases.ts';

const REST_MS = 1_000;
/** A cluster rests this many times as long as it took to answer, so a large one is asked less often. */
const REST_FACTOR = 4;
const MAX_REST_MS = 30_000;
const ROUND_MS = 30_000;
/** A cluster that takes longer than this is shown as out of reach until it answers. */
const SLOW_MS = 10_000;
/** The clusters are asked for this long after the page has, or after a write whose token is needed for it. */
const INTEREST_MS = 15_000;
/** With nobody looking, a rollout is read this seldom. */
const UNWATCHED_MS = 10_000;
const MAX_NAMES = 200;
const MAX_CONNECTIONS = 4;

/** Starts the readers, and gives the function that answers /present. */
export function presentOf(
  fronts: readonly FrontConfig[],
  values: Values,
  stop: AbortSignal,
): (history: History) => () => PresentReply {
  return (history) => {
    const readers = fronts
      .filter(({ definition: { name } }) => name === 'nomad' || (name === 'docker' && readSwarmOptions(values).follow))
      .map((front) => new Reader(front, history));
    for (const reader of readers) void reader.run(stop);
    return () => {
      for (const reader of readers) reader.wantedAtMs = Date.now();
      return {
        format: 1,
        isPending: readers.some(({ isPending }) => isPending),
        releases: readers.flatMap(({ names }) => [...names.values()].flatMap(({ releases }) => releases)),
        states: readers.flatMap(({ states }) => [...states.values()]),
        gaps: readers.flatMap(({ gap }) => gap ?? []),
      };
    };
  };
}

class Reader {
  readonly names = new LRUCache<string, Named>({ max: MAX_NAMES });
  /** Under the keys of the history's recent objects. */
  readonly states = new Map<string, StateRecord>();
  gap: PresentReply['gaps'][number] | undefined;
  wantedAtMs = 0;
  /** The recent objects that the last round for the page asked about. Undefined if the page has not asked lately. */
  #asked: ReadonlySet<string> | undefined;
  readonly #front: FrontConfig['definition'];
  readonly #client: HttpClient;
  readonly #history: History;

  constructor({ definition, upstream }: FrontConfig, history: History) {
    this.#front = definition;
    this.#client = new HttpClient(upstream, undefined, { maxConnections: MAX_CONNECTIONS });
    this.#history = history;
  }

  get isPending(): boolean {
    return !this.gap && (!this.#asked || [...this.#history.recent.keys()].some((key) => !this.#asked?.has(key)));
  }

  async run(stop: AbortSignal): Promise<void> {
    const { name: front, cluster } = this.#front;
    const fail = (cause: string): void => void (this.gap = { front, cluster, cause: shown(cause) ?? '' });
    while (!stop.aborted) {
      const startedAt = performance.now();
      const isWanted = Date.now() - this.wantedAtMs < INTEREST_MS;
      const asked = new Set(this.#history.recent.keys());
      const cancel = systemClock.timer(SLOW_MS, () => fail('it does not answer'));
      try {
        for (const key of this.states.keys()) if (!this.#history.recent.has(key)) this.states.delete(key);
        await withTimeout(ROUND_MS, [stop], (signal) =>
          front === 'nomad' ? this.#readNomad(isWanted, signal) : this.#readSwarm(isWanted, signal),
        );
        this.gap = undefined;
        this.#asked = isWanted ? asked : undefined;
      } catch (error) {
        fail((error as Error).message);
      }
      cancel();
      const tookMs = this.gap ? 0 : performance.now() - startedAt;
      await sleep(systemClock, Math.min(MAX_REST_MS, REST_MS + REST_FACTOR * tookMs), stop);
    }
  }

  async #readSwarm(isWanted: boolean, signal: AbortSignal): Promise<void> {
    if (!isWanted) return;
    const recent = this.#recent('service');
    const readAt = new Date().toISOString();
    const ids = recent.map(([, { id }]) => id);
    const states = await serviceStates(this.#client, ids, signal);
    const found = await readReleases('docker', new SwarmCluster(this.#client), (key) => this.names.get(key), signal);
    this.names.clear();
    for (const [key, named] of found) this.names.set(key, named);
    recent.forEach(([key, object], at) => this.#keep(key, object, states[at], readAt));
  }

  /** What only a token can show is read while the token is held, so that it is there when the page is opened later. */
  async #readNomad(isWanted: boolean, signal: AbortSignal): Promise<void> {
    const { callers } = this.#history;
    const jobs = this.#recent('job').filter(
      ([key, object]) => isWanted || (callers.has(key) && this.#isUnsettled(key, object)),
    );
    for (const [key, object] of jobs) {
      const { name: id, namespace = '', region = '' } = object;
      const address = { job: { id, namespace, region }, headers: callers.peek(key) ?? [] };
      const readAt = new Date().toISOString();
      this.#keep(key, object, await jobState(this.#client, address, signal).catch(unlessDenied), readAt);
    }
    if (isWanted) await this.#readNomadReleases(undefined, signal);
    const withTokens = jobs.filter(([key]) => callers.has(key));
    const byCaller = groupBy(withTokens, ([key, { namespace, region }]) =>
      JSON.stringify([namespace, region, callers.peek(key)]),
    );
    for (const written of byCaller.values()) await this.#readNomadReleases(written, signal);
  }

  /** With a caller's token, only the releases of the jobs that it wrote through this sidecar are kept. */
  async #readNomadReleases(written: [string, Recent][] | undefined, signal: AbortSignal): Promise<void> {
    const [key = '', { namespace = 'default', region = '' } = {}] = written?.[0] ?? [];
    const caller = { namespace, region, isChosen: Boolean(written), headers: this.#history.callers.peek(key) ?? [] };
    const cluster = NomadCluster.forReading(this.#client, caller);
    const found = await readReleases('nomad', cluster, (name) => this.names.get(name), signal).catch(unlessDenied);
    for (const [name, named] of found ?? []) {
      if (!written || written.some(([, job]) => named.releases.some((release) => covers(release, job))))
        this.names.set(name, named);
    }
  }

  #isUnsettled(key: string, object: Recent): boolean {
    const releases = [...this.names.values()].flatMap((named) => named.releases);
    const { state = '', readAt = '' } = this.states.get(key) ?? {};
    const mayChange =
      /starting|failing|running|awaiting/.test(state) ||
      releases.some((release) => release.status === 'running' && covers(release, object));
    return Date.now() - object.atMs < INTEREST_MS || (mayChange && Date.now() - Date.parse(readAt) > UNWATCHED_MS);
  }

  #recent(kind: string): [string, Recent][] {
    return [...this.#history.recent.entries()].filter(([, object]) => object.kind === kind);
  }

  #keep(key: string, { front, kind, name, namespace }: Recent, state: State | undefined, readAt: string): void {
    if (state) this.states.set(key, { front, kind, name: shown(name), namespace: shown(namespace), ...state, readAt });
  }
}

/** A release names a job outside the default namespace as `namespace/job`. */
function covers({ objects }: Named['releases'][number], { name, namespace }: Recent): boolean {
  return objects.some((object) => object.name === name || object.name === `${namespace}/${name}`);
}

/** A want of rights is no outage. What was read before stays, with its time. */
function unlessDenied(error: unknown): undefined {
  if (error instanceof PermanentError) return undefined;
  throw error;
}
