// Wires a Config into a running sidecar: one guard, one ledger, and a listener for each front.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Front, FrontContext } from '../fronts/front.ts';
import { Guard } from '../guard/guard.ts';
import { Ledger } from '../guard/ledger.ts';
import type { Timer } from '../guard/turns.ts';
import { Budget } from '../relay/budget.ts';
import { type Listener, type ListenOptions, listen } from '../relay/listener.ts';
import { createAdminServer } from '../telemetry/admin.ts';
import { observeStores } from '../telemetry/gauges.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { WriteRecorder } from '../telemetry/writes.ts';
import type { Config } from './config.ts';
import type { FrontConfig } from './front-config.ts';

// With the default --flush-timeout, these stay under the 10 s after which Docker kills a container.
/** Until then, writes that were already queued still get their turns. */
const QUEUE_DRAIN_MS = 5_000;
const DRAIN_MS = 7_000;
const PROBE_TIMEOUT_MS = 2_000;
const MAX_ADMIN_CONNECTIONS = 64;

export interface Sidecar {
  /** Where each front listens, and `admin`, by name. */
  readonly urls: Readonly<Record<string, string>>;
  readonly writes: WriteRecorder;
  /** Finishes the requests in flight, closes the streams and exports the last spans. */
  stop(): Promise<void>;
}

const timer: Timer = (delayMs, callback) => {
  const handle = setTimeout(callback, delayMs);
  return () => clearTimeout(handle);
};

/** What all fronts share. */
export function createCore(config: Config, telemetry: Telemetry): Omit<FrontContext, 'upstream'> {
  const { limits, policy, coalesce, follow } = config;
  const guard = new Guard(limits, timer);
  const ledger = new Ledger(limits.ledgerBytes);
  const budget = new Budget(limits.maxBufferedBytes);
  observeStores(telemetry.meter, guard, ledger, budget);
  return { guard, ledger, budget, limits, telemetry, writes: new WriteRecorder(telemetry), policy, coalesce, follow };
}

export async function startSidecar(
  config: Config,
  chosen: readonly FrontConfig[],
  telemetry: Telemetry,
): Promise<Sidecar> {
  const core = createCore(config, telemetry);
  const fronts = new Map<string, Front>();
  const listeners = new Map<string, Listener>();

  const bind = async (name: string, options: ListenOptions): Promise<void> => {
    try {
      listeners.set(name, await listen(options));
    } catch (error) {
      for (const listener of listeners.values()) listener.close();
      throw new Error(`cannot listen on ${options.endpoint.url}: ${(error as Error).message}`, { cause: error });
    }
  };
  for (const { entry, listen: endpoint, listenTls: tls, permissions, upstream, admit, create } of chosen) {
    const front = await create({ ...core, upstream });
    fronts.set(entry.name, front);
    const accept: ListenOptions['accept'] = (socket, admitted) => {
      if (admit?.() === false) socket.destroy();
      else front.accept(socket, admitted);
    };
    const { maxConnections } = config.limits;
    await bind(entry.name, { endpoint, tls, permissions, alpn: front.alpn, maxConnections, accept });
  }
  if (config.admin) {
    const admin = createAdminServer(() => problems(fronts, listeners), telemetry.scrape);
    const accept: ListenOptions['accept'] = (socket) => void admin.emit('connection', socket);
    await bind('admin', { endpoint: config.admin, alpn: [], maxConnections: MAX_ADMIN_CONNECTIONS, accept });
  }

  return {
    urls: Object.fromEntries([...listeners].map(([name, { url }]) => [name, url])),
    writes: core.writes,
    async stop() {
      // The admin listener stays to the end, so that /readyz can say why.
      for (const name of fronts.keys()) listeners.get(name)?.close();
      const cancel = timer(QUEUE_DRAIN_MS, () => core.guard.close());
      await within(DRAIN_MS, Promise.all([...fronts.values()].map((front) => front.drain())));
      cancel();
      listeners.get('admin')?.close();
      for (const listener of listeners.values()) listener.destroyConnections();
      // The spans of the streams end as their sockets close.
      await sleep(10);
      await telemetry.flush(config.limits.flushTimeoutMs);
    },
  };
}

async function problems(fronts: Map<string, Front>, listeners: Map<string, Listener>): Promise<string[]> {
  const checks = [...fronts].map(async ([name, front]) => {
    if (!listeners.get(name)?.bound) return [`${name}: not listening`];
    return front.probe(AbortSignal.timeout(PROBE_TIMEOUT_MS)).then(
      () => [],
      (error: Error) => [`${name}: ${error.message}`],
    );
  });
  return (await Promise.all(checks)).flat();
}

async function within(limitMs: number, work: Promise<unknown>): Promise<void> {
  await Promise.race([work.catch(() => undefined), sleep(limitMs)]);
}
