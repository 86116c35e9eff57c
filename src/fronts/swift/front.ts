// The Swift front: keeps a client's storage traffic passing through after its login, and guards Terraform's state locks.
import type { Socket } from 'node:net';
import { HttpError, type HttpReply, type HttpRequest } from '../../relay/http/message.ts';
import { HttpRelay } from '../../relay/http/relay.ts';
import type { Route } from '../../relay/http/route.ts';
import { parseTarget } from '../../relay/http/target.ts';
import { HttpSpans } from '../../telemetry/http.ts';
import type { Finding, Front, FrontContext } from '../front.ts';
import { StateLocks } from '../shared/state-lock/locks.ts';
import { noLockWarning } from '../shared/state-lock/unused.ts';
import { authPathOf } from './auth-url.ts';
import { diagnose } from './doctor.ts';
import { login, loginTemplate } from './login.ts';
import { keystoneError, swiftError } from './replies.ts';
import { routeStorage } from './storage.ts';
import { StorageUrls } from './storage-urls.ts';

export interface SwiftOptions {
  readonly listenScheme: string;
  /** Holds the credentials that `doctor` tries. The front itself has none. */
  readonly env: NodeJS.ProcessEnv;
}

export class SwiftFront implements Front {
  readonly alpn = ['http/1.1'];
  readonly #context: FrontContext;
  readonly #options: SwiftOptions;
  readonly #urls: StorageUrls;
  readonly #locks: StateLocks;
  readonly #relay: HttpRelay;
  /** Terraform shows a stock sentence in place of the body of a 503, so `run` tells its user the cause. */
  #lastUnavailable: string | undefined;

  constructor(context: FrontContext, options: SwiftOptions) {
    const { upstream, telemetry, limits, budget } = context;
    const observer = new HttpSpans(telemetry, 'swift');
    this.#context = context;
    this.#options = options;
    this.#urls = new StorageUrls(upstream, observer, budget);
    this.#locks = new StateLocks('swift', context);
    const api = { route: this.#route.bind(this), error: this.#error.bind(this) };
    this.#relay = new HttpRelay({ api, client: this.#urls.authClient, observer, limits, budget });
  }

  accept(socket: Socket, admitted: boolean): void {
    this.#relay.accept(socket, admitted);
  }

  async probe(signal: AbortSignal): Promise<void> {
    const { endpoint } = this.#context.upstream;
    const request = { method: 'GET', target: authPathOf(endpoint) || '/', headers: [] };
    const { status } = await this.#urls.authClient.fetch(request, { signal });
    // Tempauth refuses a request without credentials, which is still an answer.
    if (status >= 500) throw new Error(`the upstream at ${endpoint.url} answered ${status}`);
  }

  diagnose(signal: AbortSignal): Promise<Finding[]> {
    return diagnose(this.#urls, this.#options.env, signal);
  }

  drain(): Promise<void> {
    return this.#relay.drain();
  }

  uploadsFinished(): Promise<void> {
    return this.#locks.uploadsFinished();
  }

  warningAfterRun(program: string, args: readonly string[]): string | undefined {
    if (this.#lastUnavailable) return `the swift front answered 503: ${this.#lastUnavailable}`;
    return this.#locks.used ? undefined : noLockWarning('swift', 'auth_url or cloud', program, args);
  }

  #route(request: HttpRequest): Route {
    const { upstream, limits } = this.#context;
    const template = loginTemplate(request, upstream.endpoint);
    if (template) {
      const options = { urls: this.#urls, listenScheme: this.#options.listenScheme, timeoutMs: limits.writeTimeoutMs };
      return { mode: 'buffer', template, handle: (exchange) => login(options, template, exchange) };
    }
    const destination = this.#urls.destination(request);
    // The OpenStack provider shares OS_AUTH_URL with the backend, so all of Keystone is relayed.
    if (!destination) return { mode: 'pass' };
    const idleMs = limits.writeTimeoutMs;
    if (destination instanceof HttpError) return { mode: 'stream', idleMs, handle: () => Promise.reject(destination) };
    const errorReply = (error: HttpError): HttpReply => this.#error(error, request);
    return routeStorage({ locks: this.#locks, idleMs, errorReply }, destination, request);
  }

  #error(error: HttpError, request: HttpRequest): HttpReply {
    if (error.status === 503) this.#lastUnavailable = error.message;
    const isForKeystone = /\/v(3|2\.0)(\/|$)/.test(parseTarget(request.target).path);
    return isForKeystone && !this.#urls.destination(request) ? keystoneError(error) : swiftError(error);
  }
}
