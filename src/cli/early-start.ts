// A sidecar that listens first and loads the rest afterwards, so that `run` and its command start side by side.
import type { Socket } from 'node:net';
import { setImmediate as nextLoop } from 'node:timers/promises';
import type { Listener, ListenOptions } from '../relay/listener.ts';
import type { Logger } from '../telemetry/log.ts';
import type { Telemetry } from '../telemetry/start.ts';
import type { Config } from './flags/config.ts';
import type { FrontConfig } from './flags/front-config.ts';
import { type Bind, binder, type Sidecar, startSidecar } from './sidecar.ts';

/**
 * Whatever can refuse to start must do so before the command runs: the admin listener, and fronts beyond the usual two,
 * which may read keys as they load. A TLS listener needs its front to name the protocols.
 */
export function canStartEarly(config: Config, chosen: readonly FrontConfig[]): boolean {
  return (
    !config.admin &&
    chosen.every(({ definition, listenTls }) => definition.autoStart === 'default-address' && !listenTls)
  );
}

/** Resolves when the listeners are bound. The result's `fronts` and `writes` may be read only after `stop`. */
export async function startEarly(
  config: Config,
  chosen: readonly FrontConfig[],
  log: Logger,
  loadTelemetry: () => Promise<Telemetry>,
): Promise<Sidecar> {
  const listeners = new HoldingListeners(binder(log));
  for (const { definition, listen: endpoint, permissions, ownUserOnly } of chosen) {
    const { maxConnections } = config.limits;
    await listeners.open(definition.name, { endpoint, permissions, ownUserOnly, maxConnections });
  }

  let stopping = false;
  const load = async (): Promise<Sidecar> => {
    // Loading blocks the thread. The first pause lets the command start, and the second shows whether it has ended.
    await nextLoop();
    const telemetry = await loadTelemetry();
    await nextLoop();
    if (!stopping || listeners.hasCallers) return startSidecar(config, chosen, telemetry, undefined, listeners.release);
    listeners.close();
    return startSidecar(config, [], telemetry);
  };
  const loading = load();
  // The command must not wait for ever on a socket. `stop` reports the cause.
  loading.catch(() => listeners.close());

  let loaded: Sidecar | undefined;
  const stopped = (): Sidecar => {
    if (!loaded) throw new Error('the sidecar has not been stopped');
    return loaded;
  };
  return {
    urls: listeners.urls,
    get fronts() {
      return stopped().fronts;
    },
    get writes() {
      return stopped().writes;
    },
    async stop() {
      stopping = true;
      loaded = await loading;
      await loaded.stop();
    },
  };
}

interface Holder {
  readonly listener: Listener;
  readonly waiting: [socket: Socket, admitted: boolean][];
}

/** Listeners that keep their connections waiting until a front takes them. */
class HoldingListeners {
  readonly #bind: Bind;
  readonly #holders = new Map<string, Holder>();
  readonly #fronts = new Map<string, ListenOptions['accept']>();

  constructor(bind: Bind) {
    this.#bind = bind;
  }

  get urls(): Record<string, string> {
    return Object.fromEntries([...this.#holders].map(([name, { listener }]) => [name, listener.url]));
  }

  get hasCallers(): boolean {
    return [...this.#holders.values()].some(({ waiting }) => waiting.length > 0);
  }

  async open(name: string, options: Omit<ListenOptions, 'alpn' | 'accept'>): Promise<void> {
    const waiting: Holder['waiting'] = [];
    const accept: ListenOptions['accept'] = (socket, admitted) => {
      const front = this.#fronts.get(name);
      if (front) front(socket, admitted);
      else waiting.push([socket, admitted]);
    };
    this.#holders.set(name, { listener: await this.#bind(name, { ...options, alpn: [], accept }), waiting });
  }

  /** Stands in for binding: hands over the listener that is bound already, and its connections. */
  readonly release: Bind = async (name, { accept }) => {
    const holder = this.#holders.get(name);
    if (!holder) throw new Error(`${name} is not listening`);
    this.#fronts.set(name, accept);
    for (const [socket, admitted] of holder.waiting.splice(0)) {
      if (!socket.destroyed) accept(socket, admitted);
    }
    return holder.listener;
  };

  close(): void {
    for (const { listener } of this.#holders.values()) {
      listener.close();
      listener.destroyConnections();
    }
  }
}
