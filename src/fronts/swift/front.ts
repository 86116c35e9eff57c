// The Swift front: keeps a client's storage traffic passing through after its login, and guards Terraform's state locks.
import { HttpError, type HttpReply, type HttpRequest } from '../../relay/http/message.ts';
import { HttpRelay } from '../../relay/http/relay.ts';
import type { Route } from '../../relay/http/route.ts';
import { parseTarget } from '../../relay/http/target.ts';
import { HttpSpans } from '../../telemetry/http.ts';
import type { Front, FrontContext } from '../front.ts';
import { StateLocks } from '../shared/state-lock/locks.ts';
import { noLockWarning } from '../shared/state-lock/unused.ts';
import { authPathOf } from './auth-url.ts';
import { diagnose } from './doctor.ts';
import { login, loginTemplate } from './login.ts';
import { keystoneError, swiftError } from './replies.ts';
import { StorageUrls } from './storage-urls.ts';
import { routeStorage } from './storage.ts';

export interface SwiftOptions {
  readonly listenScheme: string;
  /** Holds the credentials that `doctor` tries. The front itself has none. */
  readonly env: NodeJS.ProcessEnv;
}

export function createSwiftFront(context: FrontContext, { listenScheme, env }: SwiftOptions): Front {
  const { upstream, telemetry, limits, budget } = context;
  const observer = new HttpSpans(telemetry, 'swift');
  const urls = new StorageUrls(upstream, observer, budget);
  const locks = new StateLocks('swift', context);
  /** Terraform shows a stock sentence in place of the body of a 503, so `run` tells its user the cause. */
  let lastUnavailable: string | undefined;

  function route(request: HttpRequest): Route {
    const template = loginTemplate(request, upstream.endpoint);
    if (template) {
      const options = { urls, listenScheme, timeoutMs: limits.writeTimeoutMs };
      return { mode: 'buffer', template, handle: (exchange) => login(options, template, exchange) };
    }
    const destination = urls.destination(request);
    // The OpenStack provider shares OS_AUTH_URL with the backend, so all of Keystone is relayed.
    if (!destination) return { mode: 'pass' };
    const idleMs = limits.writeTimeoutMs;
    if (destination instanceof HttpError) return { mode: 'stream', idleMs, handle: () => Promise.reject(destination) };
    return routeStorage({ locks, idleMs, errorReply: (error) => errorReply(error, request) }, destination, request);
  }

  function errorReply(error: HttpError, request: HttpRequest): HttpReply {
    if (error.status === 503) lastUnavailable = error.message;
    const isForKeystone = /\/v(3|2\.0)(\/|$)/.test(parseTarget(request.target).path);
    return isForKeystone && !urls.destination(request) ? keystoneError(error) : swiftError(error);
  }

  const relay = new HttpRelay({ api: { route, error: errorReply }, client: urls.authClient, observer, limits, budget });
  return {
    alpn: ['http/1.1'],
    accept: (socket, admitted) => relay.accept(socket, admitted),
    async probe(signal) {
      const request = { method: 'GET', target: authPathOf(upstream.endpoint) || '/', headers: [] };
      const { status } = await urls.authClient.fetch(request, { signal });
      // Tempauth refuses a request without credentials, which is still an answer.
      if (status >= 500) throw new Error(`the upstream at ${upstream.endpoint.url} answered ${status}`);
    },
    diagnose: (signal) => diagnose(urls, env, signal),
    drain: () => relay.drain(),
    uploadsFinished: () => locks.uploadsFinished(),
    warningAfterRun(program, args) {
      if (lastUnavailable) return `the swift front answered 503: ${lastUnavailable}`;
      return locks.used ? undefined : noLockWarning('swift', 'auth_url or cloud', program, args);
    },
  };
}
