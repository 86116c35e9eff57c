// A login tells a client its storage URL. The sidecar hands out its own in place of that, and finds the way back here:
//
//   https://swift.example/v1/AUTH_a   becomes   http://LISTENER/specgate/SERVER-2-RUN/v1/AUTH_a
//
// SERVER stands for the origin, 2 counts the segments before the container, and RUN is new at each login. Nothing else
// tells one run of Terraform from another, since tempauth gives all of a user's runs the same token.
import { createHash, randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { BufferBudget } from '../../relay/buffer-budget.ts';
import { parseEndpoint } from '../../relay/endpoint.ts';
import { HttpClient } from '../../relay/http/client.ts';
import { HttpError, type HttpRequest, header } from '../../relay/http/message.ts';
import { parseTarget } from '../../relay/http/target.ts';
import type { HttpObserver } from '../../relay/observer.ts';
import { createUpstream, type Upstream } from '../../relay/upstream.ts';
import { SCHEMES } from './auth-url.ts';

const PREFIX = /^\/specgate\/([\da-f]{16})-(\d{1,2})-([\da-f]{16})(\/.*|)$/s;
/** A catalog has one for each region and interface. */
const MAX_SERVERS = 1024;

/** Where a request for storage goes. */
export interface Destination {
  readonly client: HttpClient;
  /** As the upstream would have got it without the sidecar. */
  readonly target: string;
  /** How many segments of the path come before the container. */
  readonly depth: number;
  readonly run: string;
}

export class StorageUrls {
  /** For the configured upstream. */
  readonly authClient: HttpClient;
  /** Only what a login's reply has named is ever in here, so a caller cannot choose where the sidecar connects. */
  readonly #servers = new LRUCache<string, HttpClient>({ max: MAX_SERVERS });
  readonly #observer: HttpObserver;
  readonly #budget: BufferBudget;

  constructor(upstream: Upstream, observer: HttpObserver, budget: BufferBudget) {
    this.#budget = budget;
    this.#observer = observer;
    // Tempauth builds the storage URL from Host, so the caller's own Host must not reach it.
    this.authClient = new HttpClient({ ...upstream, ownHost: true }, observer);
  }

  /** Returns the function that rewrites the storage URLs of one login. `listener` is the sidecar's origin. */
  rewriter(listener: string): (storageUrl: string) => string {
    const run = randomBytes(8).toString('hex');
    return (storageUrl) => {
      if (!isHttpUrl(storageUrl)) return storageUrl;
      const { pathname } = new URL(storageUrl);
      const depth = pathname.split('/').filter(Boolean).length;
      const server = digest(this.clientFor(storageUrl).upstream.endpoint.url);
      return `${listener}/specgate/${server}-${depth}-${run}${pathname}`;
    };
  }

  /** For a URL that the upstream has named. */
  clientFor(storageUrl: string): HttpClient {
    const endpoint = parseEndpoint(new URL(storageUrl).origin, SCHEMES);
    const server = digest(endpoint.url);
    const known = this.#client(server);
    if (known) return known;
    const { tls, skipVerify, proxyRule } = this.authClient.upstream;
    const upstream = createUpstream(endpoint, endpoint.url.startsWith('https:') ? tls : undefined, {
      skipVerify,
      proxyRule,
    });
    const client = new HttpClient({ ...upstream, ownHost: true }, this.#observer).chargeTo(this.#budget);
    this.#servers.set(server, client);
    return client;
  }

  /** Undefined for a request that is not for storage. An HttpError for a storage URL that no login here gave out. */
  destination({ target, headers }: HttpRequest): Destination | HttpError | undefined {
    const { rawPath, rawQuery } = parseTarget(target);
    const query = target.includes('?') ? `?${rawQuery}` : '';
    const [, server, depth, run, path] = PREFIX.exec(rawPath) ?? [];
    if (server && run) {
      const client = this.#client(server);
      // After a restart of the sidecar, a 401 makes the client log in again, which names the server once more.
      if (!client) return new HttpError(401, 'this storage URL is not from a login through this sidecar; log in again');
      return { client, target: `${path || '/'}${query}`, depth: Number(depth), run };
    }
    if (!/^\/v1(\.0)?\/[^/]/.test(rawPath)) return undefined;
    // This client was given its storage URL by hand, so its token is all that tells it from others.
    const token = header(headers, 'x-auth-token') ?? header(headers, 'x-storage-token') ?? '';
    return { client: this.authClient, target: `${rawPath}${query}`, depth: 2, run: digest(token) };
  }

  #client(server: string): HttpClient | undefined {
    return server === digest(this.authClient.upstream.endpoint.url) ? this.authClient : this.#servers.get(server);
  }
}

function isHttpUrl(text: string): boolean {
  return /^https?:\/\//i.test(text) && URL.canParse(text);
}

function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}
