// Watches the exports of one signal, and tells the log when they fail: at once, and then every few minutes.
import { EventEmitter, once } from 'node:events';
import type { Agent } from 'node:http';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ExportResult } from '@opentelemetry/core';
import type { Logger } from './log.ts';
import type { Batch, Target } from './otel-env.ts';

const REPEAT_MS = 5 * 60_000;
/** A collector that is known to be down gets only a moment to show that it is back. */
const FAILING_FLUSH_MS = 250;

interface Exporter<Items> {
  export(items: Items, done: (result: ExportResult) => void): void;
}

interface Connecting {
  createConnection(...args: unknown[]): Socket;
}

/** Returns a function that is true at its first call, and then at most once in REPEAT_MS. */
export function throttle(): () => boolean {
  let nextAt = 0;
  return () => {
    if (performance.now() < nextAt) return false;
    nextAt = performance.now() + REPEAT_MS;
    return true;
  };
}

/** Enough to send the whole queue at exit, and all that a collector which never finishes a reply can make us hold. */
export function exportsAtOnce({ maxQueueSize, maxExportBatchSize }: Batch): number {
  return Math.ceil(maxQueueSize / maxExportBatchSize) + 1;
}

export class ExportHealth {
  readonly #target: Target;
  readonly #log: Logger;
  readonly #mayLog = throttle();
  #state: 'working' | 'failing' | 'reported' = 'working';
  #failedExports = 0;
  /** Why the latest connection could not be made, if it could not. */
  #unreachable: string | undefined;
  readonly #connections = new EventEmitter<{ failed: [cause: string] }>();

  constructor(target: Target, log: Logger) {
    this.#target = target;
    this.#log = log.child({ collector: target.url.origin, protocol: target.protocol });
  }

  /** What every exporter takes. The gRPC ones ignore the agent, and read the same files themselves. */
  get options(): object {
    const { url, protocol, timeoutMs, compression } = this.#target;
    const address = protocol === 'grpc' ? url.origin : url.href;
    return { url: address, timeoutMillis: timeoutMs, compression, httpAgentOptions: () => this.#agent() };
  }

  /** An exporter hides a failed connection behind seconds of retries. Its agent sees it at once. */
  async #agent(): Promise<Agent> {
    const { url, tls } = this.#target;
    const secure = url.protocol === 'https:';
    const { Agent } = secure ? await import('node:https') : await import('node:http');
    const agent = new Agent({ keepAlive: true, ...(secure && tls) }) as Agent & Connecting;
    const connect = agent.createConnection.bind(agent);
    agent.createConnection = (...args) => this.#watch(connect(...args));
    return agent;
  }

  #watch(socket: Socket): Socket {
    const failed = (error: Error): void => {
      this.#unreachable = describe(error);
      this.#connections.emit('failed', this.#unreachable);
    };
    this.#unreachable = undefined;
    return socket.once('error', failed).once('connect', () => socket.off('error', failed));
  }

  /** Notes the result of each of this exporter's exports from now on. */
  observe<Items>(exporter: Exporter<Items>): void {
    const send = exporter.export.bind(exporter);
    exporter.export = (items, done) =>
      send(items, (result) => {
        if (result.error) this.#failed(describe(result.error));
        else this.#succeeded();
        done(result);
      });
  }

  /** Waits for the last exports, but not for long, and for no retry at a collector that takes no connections. */
  async finish(shutdown: Promise<void>, mostMs: number): Promise<void> {
    const limitMs = this.#state === 'working' ? mostMs : Math.min(mostMs, FAILING_FLUSH_MS);
    const timedOut = sleep(limitMs, `not taken within ${limitMs} ms of exit (--flush-timeout)`, { ref: false });
    const cause = await Promise.race([
      shutdown.catch(() => undefined),
      once(this.#connections, 'failed').then(([cause]) => cause as string),
      // An earlier export may be waiting for its next try, with nothing left to make a new connection for.
      sleep(FAILING_FLUSH_MS, undefined, { ref: false }).then(() => this.#unreachable ?? timedOut),
      timedOut,
    ]);
    if (cause) this.#failed(cause);
  }

  #failed(cause: string): void {
    this.#failedExports++;
    if (this.#state === 'working') this.#state = 'failing';
    if (!this.#mayLog()) return;
    this.#state = 'reported';
    this.#log.warn({ cause, failedExports: this.#failedExports }, `cannot export ${this.#target.signal}`);
  }

  #succeeded(): void {
    if (this.#state === 'reported')
      this.#log.info({ failedExports: this.#failedExports }, `exporting ${this.#target.signal} again`);
    this.#state = 'working';
  }
}

/** Never the body of the collector's reply, which may quote the request's credentials. */
export function describe({ code, message, name }: Error & { code?: string | number }): string {
  if (typeof code === 'string') return code;
  return name === 'OTLPExporterError' && code ? `HTTP ${code}` : message.slice(0, 200);
}
