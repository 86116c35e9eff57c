// `serve --history`: asks the clusters for their stored releases, and how what was changed lately runs now.
// The page has no login, so it sends no credential of the sidecar's. A caller's token shows only what became of that
// caller's own writes and release, and is dropped once they have settled.
import { LRUCache } from 'lru-cache';
import { sleep, systemClock, withTimeout } from '../../abort.ts';
import { callerFor, callerKey, type JobRequest } from '../../clusters/nomad/api.ts';
import { NomadCluster } from '../../clusters/nomad/cluster.ts';
import { jobState } from '../../clusters/nomad/present.ts';
import { latestOf, type State } from '../../clusters/present.ts';
import { SwarmCluster } from '../../clusters/swarm/cluster.ts';
import { serviceStates } from '../../clusters/swarm/present.ts';
import { readSwarmOptions } from '../../fronts/shared/swarm/flags.ts';
import { groupBy } from '../../group-by.ts';
import { HttpClient } from '../../relay/http/client.ts';
import { PermanentError } from '../../release/contract.ts';
import type { Values } from '../../settings/setting.ts';
import type { HeldWrite, History, Recent } from '../../telemetry/history.ts';
import type { PresentReply, ReleaseRecord, StateRecord } from '../../telemetry/record.ts';
import { shown } from '../../telemetry/truncate.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { MAX_REVISIONS, type Named, readReleases } from './serve-releases.ts';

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
/** A release's times are by the clock of the machine that ran it. */
const CLOCK_SKEW_MS = 60_000;
/** Other releases of its name may follow a caller's own before that is read again. */
const NEWEST_REVISIONS = 3;
const MAX_NAMES = 200;
const MAX_CONNECTIONS = 4;
const SETTLED: readonly State['state'][] = ['healthy', 'stopped', 'removed'];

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
  readonly #followedAtMs = new WeakMap<HeldWrite, number>();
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

  /** What only a token can show is read with nobody looking too, so that it is there when the page is opened later. */
  async #readNomad(isWanted: boolean, signal: AbortSignal): Promise<void> {
    const isDue = (write: HeldWrite): boolean =>
      isWanted || isFresh(write) || Date.now() - (this.#followedAtMs.get(write) ?? 0) > UNWATCHED_MS;
    const byCaller = groupBy([...this.#history.held.values()], ({ object, headers, actor }) =>
      JSON.stringify([callerKey(addressOf(object, headers)), actor]),
    );
    for (const writes of byCaller.values()) if (writes.some(isDue)) await this.#follow(writes, signal);
    if (isWanted) await this.#readAsAnyone(signal);
  }

  /** All that Nomad shows to a caller with no token, which with ACLs is as a rule nothing. */
  async #readAsAnyone(signal: AbortSignal): Promise<void> {
    const denied = new Set<string | undefined>();
    for (const [key, object] of this.#recent('job')) {
      if (denied.has(object.namespace)) continue;
      const readAt = new Date().toISOString();
      const state = await jobState(this.#client, addressOf(object, []), signal).catch(unlessDenied);
      if (!state) denied.add(object.namespace);
      this.#keep(key, object, state, readAt);
    }
    const anyone = { namespace: 'default', region: '', isChosen: false, headers: [] };
    const cluster = NomadCluster.forReading(this.#client, anyone);
    const found = await readReleases('nomad', cluster, (name) => this.names.get(name), signal).catch(unlessDenied);
    for (const [name, named] of found ?? []) this.names.set(name, named);
  }

  /** The writes are of one caller, in one namespace. */
  async #follow(writes: [HeldWrite, ...HeldWrite[]], signal: AbortSignal): Promise<void> {
    const open = (await this.#readOwnReleases(writes, signal)).filter(({ endedAt }) => !endedAt);
    for (const own of groupBy(writes, ({ key }) => key).values()) {
      const [{ key, object, headers }] = own;
      const readAt = new Date().toISOString();
      const versions = own.map(({ version }) => version);
      const state = await jobState(this.#client, addressOf(object, headers), signal, versions).catch(unlessDenied);
      // The errors of earlier writes still explain those writes' rollouts.
      const since = new Date(Math.min(...own.map(({ atMs }) => atMs))).toISOString();
      const earlier = this.states.get(key)?.errors.filter(({ time }) => time < since) ?? [];
      this.#keep(key, object, state && { ...state, errors: latestOf([...earlier, ...state.errors]) }, readAt);
      const mayChange = (state && !SETTLED.includes(state.state)) || open.some((release) => covers(release, object));
      for (const write of own) {
        if (mayChange || own.some(isFresh)) this.#followedAtMs.set(write, Date.now());
        else this.#history.held.delete(write.seq);
      }
    }
  }

  async #readOwnReleases(writes: [HeldWrite, ...HeldWrite[]], signal: AbortSignal): Promise<ReleaseRecord[]> {
    const [{ object, headers, actor }] = writes;
    // Every write of a release names its author.
    if (actor === undefined) return [];
    const cluster = NomadCluster.forReading(this.#client, { ...callerFor(addressOf(object, headers)), isChosen: true });
    const found = await readReleases('nomad', cluster, () => undefined, signal, NEWEST_REVISIONS).catch(unlessDenied);
    return [...(found ?? [])].flatMap(([name, { releases }]) => {
      const own = releases.filter((release) => writes.some((write) => isPartOf(write, release)));
      const [first] = own;
      if (!first) return [];
      const others = this.names.get(name)?.releases.filter(({ id }) => !own.some((each) => each.id === id)) ?? [];
      // An earlier revision learns which one is live, unless it was left with no end and so is of its own time.
      const all = [
        ...others.map((each) => (each.endedAt ? { ...each, live: first.live, readAt: first.readAt } : each)),
        ...own,
      ];
      this.names.set(name, {
        pieces: '',
        releases: all.sort((a, b) => Number(a.id) - Number(b.id)).slice(-MAX_REVISIONS),
      });
      return own;
    });
  }

  #recent(kind: string): [string, Recent][] {
    return [...this.#history.recent.entries()].filter(([, object]) => object.kind === kind);
  }

  #keep(key: string, { front, kind, name, namespace }: Recent, state: State | undefined, readAt: string): void {
    if (state) this.states.set(key, { front, kind, name: shown(name), namespace: shown(namespace), ...state, readAt });
  }
}

function addressOf({ name: id, namespace = '', region = '' }: Recent, headers: JobRequest['headers']): JobRequest {
  return { job: { id, namespace, region }, headers };
}

/** A task may pass for healthy and then crash within its first seconds. */
function isFresh({ atMs }: HeldWrite): boolean {
  return Date.now() - atMs < INTEREST_MS;
}

function isPartOf({ actor, object, atMs }: HeldWrite, release: ReleaseRecord): boolean {
  const [fromMs, toMs] = [Date.parse(release.startedAt), release.endedAt ? Date.parse(release.endedAt) : Infinity];
  const isMeanwhile = fromMs - CLOCK_SKEW_MS <= atMs && atMs <= toMs + CLOCK_SKEW_MS;
  return release.actor === actor && isMeanwhile && covers(release, object);
}

/** A release names a job outside the default namespace as `namespace/job`. */
function covers({ objects }: ReleaseRecord, { name, namespace }: Recent): boolean {
  return objects.some((object) => object.name === name || object.name === `${namespace}/${name}`);
}

/** A want of rights is no outage. What was read before stays, with its time. */
function unlessDenied(error: unknown): undefined {
  if (error instanceof PermanentError) return undefined;
  throw error;
}
