// The Engine API's routes: which write a versioned object, which show one, and which stream.
import type { HttpRequest } from '../../relay/http/message.ts';
import { parseTarget, type Target } from '../../relay/http/target.ts';
import { KINDS, type Kind } from './kinds.ts';
import { NAMED_ROUTES } from './span-names.ts';

export type Role =
  { readonly is: 'update' | 'inspect' | 'list'; readonly kind: Kind } | { readonly is: 'stream' | 'hijack' | 'plain' };

export interface Call {
  readonly role: Role;
  readonly template: string | undefined;
  readonly target: Target;
  /** As in `1.41`. Without one, the daemon speaks its newest. */
  readonly apiVersion: string | undefined;
  /** The id, name or id prefix in the path. Empty for the swarm object. */
  readonly ref: string;
}

interface RouteEntry {
  readonly method: string;
  readonly template: string;
  readonly pattern: RegExp;
  readonly role: Role;
}

const COLLECTIONS = { services: KINDS.service, nodes: KINDS.node, secrets: KINDS.secret, configs: KINDS.config };

/** The replies to these may never end. */
const STREAMS = [
  'GET /events',
  'GET /services/{id}/logs',
  'GET /tasks/{id}/logs',
  'GET /containers/{name}/logs',
  'GET /containers/{name}/stats',
  'GET /containers/{name}/attach/ws',
  'POST /containers/{name}/wait',
  'POST /session',
  'POST /grpc',
];

// The first match wins. `{id}` is one segment, and `{name}` may hold slashes.
const ROUTES: readonly RouteEntry[] = [
  ...Object.entries(COLLECTIONS).flatMap(([name, kind]) => [
    entry(`GET /${name}/{id}`, { is: 'inspect', kind }),
    entry(`GET /${name}`, { is: 'list', kind }),
    entry(`POST /${name}/{id}/update`, { is: 'update', kind }),
  ]),
  entry('GET /swarm', { is: 'inspect', kind: KINDS.cluster }),
  entry('GET /info', { is: 'inspect', kind: KINDS.cluster }),
  entry('POST /swarm/update', { is: 'update', kind: KINDS.cluster }),
  entry('GET /volumes/{name}', { is: 'inspect', kind: KINDS.volume }),
  entry('GET /volumes', { is: 'list', kind: KINDS.volume }),
  entry('PUT /volumes/{name}', { is: 'update', kind: KINDS.volume }),
  entry('POST /containers/{name}/attach', { is: 'hijack' }),
  entry('POST /exec/{name}/start', { is: 'hijack' }),
  ...STREAMS.map((route) => entry(route, { is: 'stream' })),
  ...NAMED_ROUTES.map((route) => entry(route, { is: 'plain' })),
];

function entry(route: string, role: Role): RouteEntry {
  const [method = '', template = ''] = route.split(' ');
  const pattern = new RegExp(`^${template.replace('{id}', '([^/]+)').replace('{name}', '(.*)')}$`, 's');
  return { method, template, pattern, role };
}

export function recognise({ method, target: text }: HttpRequest): Call {
  const target = parseTarget(text);
  const apiVersion = /^\/v([\d.]+)\//.exec(target.path)?.[1];
  const path = apiVersion === undefined ? target.path : target.path.slice(apiVersion.length + 2);
  for (const route of ROUTES) {
    const match = route.method === method && route.pattern.exec(path);
    if (match) return { role: route.role, template: route.template, target, apiVersion, ref: match[1] ?? '' };
  }
  return { role: { is: 'plain' }, template: undefined, target, apiVersion, ref: '' };
}

export const SERVICE_WRITES = ['POST /services/create', 'POST /services/{id}/update', 'DELETE /services/{id}'];
