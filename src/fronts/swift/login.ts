// The replies that would send a client past the sidecar: tempauth's storage URL, and Keystone's catalog and versions.
import {
  HttpError,
  type HttpReply,
  type HttpRequest,
  header,
  headerPairs,
  withoutHeaders,
} from '../../relay/http/message.ts';
import type { Exchange } from '../../relay/http/route.ts';
import { parseTarget } from '../../relay/http/target.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import { authPathOf, authRootOf } from './auth-url.ts';
import type { StorageUrls } from './storage-urls.ts';

/**
 * Paths below the auth URL's root. They are exact, because tempauth shares its host with objects, and an object's
 * content must never be taken for a catalog.
 */
const LOGIN_PATH =
  /^(|\/v3|\/v2\.0|\/v3\/auth\/(tokens|catalog)|\/v2\.0\/tokens|\/v1\.0|\/auth(\/v1\.0|\/v1\/[^/]+\/auth)?)$/;
/** The reply has to be readable, and a caller must have no say in the addresses that it names. */
const NOT_FOR_LOGIN: ReadonlySet<string> = new Set(['accept-encoding', 'forwarded', 'x-forwarded-host']);
const URL_FIELDS = ['url', 'publicURL', 'internalURL', 'adminURL'];

interface Service {
  type?: string;
  endpoints?: Record<string, unknown>[];
}

interface Version {
  links?: { rel?: string; href?: string }[];
}

/** The parts of Keystone's replies that hold addresses, in version 3 and in version 2. */
export interface KeystoneBody {
  token?: { catalog?: Service[] };
  catalog?: Service[];
  access?: { serviceCatalog?: Service[] };
  versions?: { values?: Version[] };
  version?: Version;
}

export interface LoginOptions {
  readonly urls: StorageUrls;
  readonly listenScheme: string;
  readonly timeoutMs: number;
}

/** The route's template, if this request logs in or asks for versions. */
export function loginTemplate({ method, target }: HttpRequest, upstream: Endpoint): string | undefined {
  if (method !== 'GET' && method !== 'POST') return undefined;
  const path = parseTarget(target).path.replace(/\/+/g, '/').replace(/\/$/, '');
  const root = authRootOf(upstream);
  const below = path.slice(root.length);
  const isLogin = path === authPathOf(upstream) || (path.startsWith(root) && LOGIN_PATH.test(below));
  return isLogin ? below.replace(/^\/auth\/v1\/[^/]+/, '/auth/v1/{account}') || '/' : undefined;
}

export async function login(options: LoginOptions, template: string, exchange: Exchange): Promise<HttpReply> {
  const { urls, listenScheme, timeoutMs } = options;
  const { request, context } = exchange;
  const host = header(request.headers, 'host') ?? '';
  if (!/^[\w.:[\]-]+$/.test(host)) throw new HttpError(400, 'a login needs a Host header that names the sidecar');
  const listener = `${listenScheme}://${host}`;
  const { rawPath, rawQuery } = parseTarget(request.target);
  const sent = {
    ...request,
    target: rawQuery ? `${rawPath}?${rawQuery}` : rawPath,
    headers: withoutHeaders(request.headers, NOT_FOR_LOGIN),
  };
  const reply = await urls.authClient.fetch(sent, { context, template, signal: AbortSignal.timeout(timeoutMs) });
  // Keystone lists its versions with a 300.
  if (reply.status > 300) return reply;

  const rewrite = urls.rewriter(listener);
  const headers = headerPairs(reply.headers).flatMap(([name, value]) => [
    name,
    name.toLowerCase() === 'x-storage-url' ? rewrite(value) : value,
  ]);
  const body = parseKeystone(reply);
  if (!body) return { ...reply, headers };
  for (const endpoint of objectStores(body)) {
    for (const field of URL_FIELDS) if (typeof endpoint[field] === 'string') endpoint[field] = rewrite(endpoint[field]);
  }
  pointVersionsAt(body, `${listener}${authRootOf(urls.authClient.upstream.endpoint)}`);
  return { ...reply, headers, body: Buffer.from(JSON.stringify(body)) };
}

/** Undefined for any reply that holds neither a catalog nor versions. */
export function parseKeystone({ body }: HttpReply): KeystoneBody | undefined {
  return unlessThrown(() => {
    const parsed = JSON.parse(body.toString()) as KeystoneBody;
    return objectStores(parsed).length > 0 || versionLinks(parsed).length > 0 ? parsed : undefined;
  });
}

export function objectStores({ token, catalog, access }: KeystoneBody): Record<string, unknown>[] {
  const services = token?.catalog ?? catalog ?? access?.serviceCatalog ?? [];
  return services.filter(({ type }) => type === 'object-store').flatMap(({ endpoints = [] }) => endpoints);
}

function versionLinks({ versions, version }: KeystoneBody): NonNullable<Version['links']> {
  const all = versions?.values ?? (version ? [version] : []);
  return all.flatMap(({ links = [] }) => links).filter(({ rel }) => rel === 'self');
}

/** A client whose auth URL has no version logs in wherever these links lead. */
function pointVersionsAt(body: KeystoneBody, root: string): void {
  for (const link of versionLinks(body)) {
    const version = /\/v\d(\.\d+)?\/?$/.exec(link.href ?? '')?.[0];
    if (version) link.href = `${root}${version}`;
  }
}
