// Swarm's part in a whole deploy. Once a command is tracked, none of its writes has a way past the journal.
import { NotSent } from '../../../guard/contract.ts';
import { type CallOptions, HttpClient } from '../../../relay/http/client.ts';
import { HttpError, type HttpReply, type HttpRequest } from '../../../relay/http/message.ts';
import type { Exchange, Route } from '../../../relay/http/route.ts';
import type { HttpObserver } from '../../../relay/observer.ts';
import type { DeployTarget, Journal, Tracking } from '../../../release/contract.ts';
import type { LockStore } from '../../../release/lock-contract.ts';
import { recognise } from '../routes.ts';
import type { Engine } from '../write.ts';
import { awaitedByCli } from './callers.ts';
import { Cluster } from './cluster.ts';
import { detached } from './command.ts';
import { isRecorded, SwarmJournal } from './journal.ts';
import { ConfigLocks } from './locks.ts';
import { UndoClient } from './undo-records.ts';

/** A build or a pull may be silent for any length of time. This is the longest that a timer takes. */
const NO_IDLE_LIMIT_MS = 2 ** 31 - 1;

/** The front's own routes, with handlers that send through this client. */
type FrontRouter = (request: HttpRequest, client: HttpClient) => Route;

export class SwarmTarget implements DeployTarget {
  readonly locks: LockStore;
  readonly #engine: Engine;
  readonly #client: HttpClient;
  readonly #spans: HttpObserver;
  readonly #frontRoute: FrontRouter;
  #tracked: { readonly journal: SwarmJournal; readonly client: HttpClient } | undefined;

  constructor(engine: Engine, spans: HttpObserver, frontRoute: FrontRouter) {
    const { client } = engine;
    this.#engine = engine;
    this.locks = new ConfigLocks(client);
    this.#client = client;
    this.#spans = spans;
    this.#frontRoute = frontRoute;
  }

  get isTracking(): boolean {
    return this.#tracked !== undefined;
  }

  detach(program: string, args: readonly string[]): string[] | undefined {
    return detached(program, args);
  }

  track(tracking: Tracking): Journal {
    const journal = new SwarmJournal(this.#client, new Cluster(new UndoClient(this.#engine, this.#spans)), tracking);
    this.#tracked = { journal, client: new JournalledClient(this.#client, this.#spans, journal) };
    return journal;
  }

  /** Undefined for a request that passes as it would anyway, and before a command is tracked. */
  route(request: HttpRequest): Route | undefined {
    const call = recognise(request);
    const { role, template } = call;
    // A stream or a hijack attaches to what an earlier request has made.
    if (!this.#tracked || role.is === 'stream' || role.is === 'hijack') return undefined;
    const { journal, client } = this.#tracked;
    if (journal.removals.concerns(request, call)) {
      const gate = (): Promise<void> => journal.admit(() => Promise.resolve());
      const handle = ({ request: whole, context }: Exchange): Promise<HttpReply> =>
        journal.removals.handle(whole, call, gate, () => client.fetch(whole, { context, template })).catch(refuse);
      return { mode: 'buffer', template, handle };
    }
    if (isRead(request)) {
      const awaited = awaitedByCli(request, call);
      const dismissal = awaited && journal.dismissalOf(awaited);
      return dismissal
        ? { mode: 'buffer', template, handle: () => Promise.reject(new HttpError(409, dismissal)) }
        : undefined;
    }
    const route = this.#frontRoute(request, client);
    if (isRecorded(request, call)) {
      const send = (exchange: Exchange): Promise<HttpReply> =>
        route.mode === 'buffer'
          ? route.handle(exchange)
          : client.fetch(exchange.request, { context: exchange.context, template });
      return {
        mode: 'buffer',
        template,
        handle: (exchange) => journal.handle(call, exchange, () => send(exchange)).catch(refuse),
      };
    }
    if (route.mode === 'buffer')
      return { ...route, handle: (exchange: Exchange) => route.handle(exchange).catch(refuse) };
    return {
      mode: 'stream',
      template,
      idleMs: NO_IDLE_LIMIT_MS,
      handle: (exchange) => journal.admit(() => exchange.send({ context: exchange.context })).catch(refuse),
    };
  }
}

/** Stands in for the front's client, so that the journal sees each send of a write that the guard sends several times. */
class JournalledClient extends HttpClient {
  readonly #client: HttpClient;
  readonly #journal: SwarmJournal;

  constructor(client: HttpClient, spans: HttpObserver, journal: SwarmJournal) {
    super(client.upstream, spans);
    this.#client = client;
    this.#journal = journal;
  }

  override fetch(message: HttpRequest, options: CallOptions): Promise<HttpReply> {
    return isRead(message) ? this.#client.fetch(message, options) : this.#journal.send(message, options);
  }
}

function isRead({ method }: HttpRequest): boolean {
  return method === 'GET' || method === 'HEAD' || method === 'OPTIONS';
}

function refuse(error: unknown): never {
  throw error instanceof NotSent ? new HttpError(503, error.message) : error;
}
