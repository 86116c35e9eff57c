// Wires a Config into a running sidecar: one guard, one ledger, and a listener for each front.
import { setImmediate as nextLoop, setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../abort.ts';
import type { Front, FrontContext } from '../fronts/front.ts';
import { Guard } from '../guard/guard.ts';
import { Ledger } from '../guard/ledger.ts';
import { BufferBudget } from '../relay/buffer-budget.ts';
import { listen, type Listener, type ListenOptions } from '../relay/listener.ts';
import { descriptorFor } from '../relay/socket-activation.ts';
import { reportingRefusedHandshakes } from '../relay/upstream.ts';
import { createAdminServer } from '../telemetry/admin.ts';
import { throttle } from '../telemetry/export-health.ts';
import { observeStores } from '../telemetry/gauges.ts';
import { History } from '../telemetry/history.ts';
import type { Logger } from '../telemetry/log.ts';
import type { PresentReply } from '../telemetry/record.ts';
import type { Telemetry } from '../telemetry/start.ts';
import { WriteRecorder } from '../telemetry/writes.ts';
import type { Config } from './flags/config.ts';
import type { FrontConfig } from './flags/front-config.ts';

// With the default --flush-timeout, the drain times stay under the 10 s after which Docker kills a container.
/** For this long after a stop, writes that were already queued still get their turns. */
const QUEUE_DRAIN_MS = 5_000;
/** How long a stop waits for a front's requests in flight. */
const DRAIN_MS = 7_000;
/** A state upload gets longer, since Terraform has changed the infrastructure and this is its only record of that. */
const UPLOAD_DRAIN_MS = 300_000;
/** How long a stop waits for the lookups that the last records need. */
const LOOKUP_DRAIN_MS = 500;
/** A closed socket tells its stream in the next turn of the event loop, which closes the upstream's, and so on. */
const CLOSING_TURNS = 10;
const PROBE_TIMEOUT_MS = 2_000;
const MAX_ADMIN_CONNECTIONS = 64;

export interface Sidecar {
  /** Where each front listens, and `admin`, by name. */
  readonly urls: Readonly<Record<string, string>>;
  readonly fronts: ReadonlyMap<string, Front>;
  readonly core: Core;
  readonly guard: Guard;
  readonly writes: WriteRecorder;
  /** Finishes the requests in flight, closes the streams and exports the last spans. */
  stop(): Promise<void>;
}

/** What lets a sidecar that serves others be replaced without refusing a connection. */
export interface Handover {
  /** The sockets that systemd passed. */
  readonly descriptors: readonly number[];
  readonly takeOver: boolean;
}

/** What all fronts share. */
export type Core = Omit<FrontContext, 'upstream'> & Pick<Config, 'limits'>;

export function createCore(config: Config, telemetry: Telemetry): Core {
  const { limits, policy, keep, actor } = config;
  const guard = new Guard(limits, systemClock.timer);
  const ledger = new Ledger(limits.ledgerBytes);
  const budget = new BufferBudget(limits.maxBufferedBytes, limits.maxConnections, (count) =>
    telemetry.log.warn({ count }, 'slow streams were cut (--max-buffered)'),
  );
  observeStores(telemetry.meter, guard, ledger, budget);
  const history = config.history ? new History(limits.historyBytes) : undefined;
  const writes = new WriteRecorder(telemetry, { actor, history });
  // Ahead of the logger's own listener, so that a sudden exit does not cost the line of a write that was answered.
  process.prependListener('exit', () => writes.records.flush());
  return { clock: systemClock, guard, ledger, budget, limits, telemetry, writes, policy, keep };
}

export async function startSidecar(
  config: Config,
  chosen: readonly FrontConfig[],
  telemetry: Telemetry,
  handover?: Handover,
  present?: (history: History) => () => PresentReply,
): Promise<Sidecar> {
  const core = createCore(config, telemetry);
  const fronts = new Map<string, Front>();
  const listeners = new Map<string, Listener>();

  const bind = async (name: string, options: ListenOptions): Promise<void> => {
    try {
      const descriptor = descriptorFor(options.endpoint, handover?.descriptors ?? []);
      const onProblem = logProblems({ listener: name }, telemetry);
      listeners.set(name, await listen({ ...options, descriptor, takeOver: handover?.takeOver, onProblem }));
    } catch (error) {
      // No socket file may be left behind.
      for (const listener of listeners.values()) listener.close();
      throw new Error(`cannot listen on ${options.endpoint.url}: ${(error as Error).message}`, { cause: error });
    }
  };
  for (const {
    name,
    definition,
    listen: endpoint,
    listenTls: tls,
    permissions,
    ownUserOnly,
    upstream,
    admit,
    create,
  } of chosen.flatMap(perUpstream)) {
    const report = logProblems({ upstream: definition.name }, telemetry);
    const onRefused = (cause: string): void => report('TLS handshake refused', cause);
    const front = await create({ ...core, upstream: reportingRefusedHandshakes(upstream, onRefused) });
    fronts.set(name, front);
    const toFront: ListenOptions['accept'] = (socket, admitted) => {
      if (admit?.(socket) === false) socket.destroy();
      else front.accept(socket, admitted);
    };
    const { maxConnections } = config.limits;
    await bind(name, { endpoint, tls, permissions, ownUserOnly, alpn: front.alpn, maxConnections, accept: toFront });
  }
  if (config.admin) {
    const { history } = core.writes.records;
    const routes =
      history &&
      (await import('../telemetry/history-routes.ts')).historyRoutes(history, telemetry.deferred, present?.(history));
    const admin = createAdminServer(() => readinessProblems(fronts, listeners), telemetry.scrape, routes);
    const accept: ListenOptions['accept'] = (socket) => void admin.emit('connection', socket);
    await bind('admin', { endpoint: config.admin, alpn: [], maxConnections: MAX_ADMIN_CONNECTIONS, accept });
  }

  return {
    urls: Object.fromEntries([...listeners].map(([name, { url }]) => [name, url])),
    fronts,
    core,
    guard: core.guard,
    writes: core.writes,
    async stop() {
      // The admin listener stays to the end, so that /readyz can say why.
      for (const name of fronts.keys()) listeners.get(name)?.close();
      // A client that connected just before the stop could not have known of it, and is still served.
      if (handover) await Promise.all([...fronts.keys()].map(async (name) => listeners.get(name)?.afterLastArrival()));
      const cancel = systemClock.timer(QUEUE_DRAIN_MS, () => core.guard.close());
      await Promise.allSettled([...fronts.values()].map(drain));
      cancel();
      listeners.get('admin')?.close();
      for (const listener of listeners.values()) listener.destroyConnections();
      // The spans of the streams end as their sockets close.
      for (let turn = 0; turn < CLOSING_TURNS; turn++) await nextLoop();
      await Promise.race([core.writes.records.settle(), sleep(LOOKUP_DRAIN_MS, undefined, { ref: false })]);
      core.writes.records.flush();
      await telemetry.flush(config.limits.flushTimeoutMs);
    },
  };
}

/** One front for each of the config's upstreams. Those after the first are named as in `etcd-2`, and get a free port. */
export function perUpstream(front: FrontConfig): (FrontConfig & { readonly name: string })[] {
  const { definition, otherUpstreams } = front;
  const others = otherUpstreams.map((upstream, at) => ({
    ...front,
    name: `${definition.name}-${at + 2}`,
    upstream: { ...upstream, ownHost: front.upstream.ownHost },
    listen: definition.listen.address.parse(front.listen.url.replace(/\d+$/, '0')),
  }));
  return [{ ...front, name: definition.name }, ...others];
}

/** A client that keeps trying must not fill the log, nor hide another cause. */
function logProblems(place: Record<string, string>, { log }: { log: Logger }): NonNullable<ListenOptions['onProblem']> {
  const throttles = new Map<string, () => boolean>();
  return (problem, cause) => {
    const mayLog = throttles.get(cause) ?? throttle();
    throttles.set(cause, mayLog);
    if (mayLog()) log[problem.endsWith('refused') ? 'warn' : 'error']({ ...place, cause }, problem);
  };
}

async function drain(front: Front): Promise<void> {
  const drained = front.drain();
  await Promise.race([front.uploadsFinished?.(), sleep(UPLOAD_DRAIN_MS, undefined, { ref: false })]);
  await Promise.race([drained, sleep(DRAIN_MS)]);
}

async function readinessProblems(fronts: Map<string, Front>, listeners: Map<string, Listener>): Promise<string[]> {
  const checks = [...fronts].map(async ([name, front]) => {
    if (!listeners.get(name)?.bound) return [`${name}: not listening`];
    return front.probe(AbortSignal.timeout(PROBE_TIMEOUT_MS)).then(
      () => [],
      (error: Error) => [`${name}: ${error.message}`],
    );
  });
  return (await Promise.all(checks)).flat();
}
