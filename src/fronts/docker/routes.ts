// The Engine API's routes: which write a versioned object, which show one, and which stream.
import type { HttpRequest } from '../../relay/http/message.ts';
import { parseTarget, type Target } from '../../relay/http/target.ts';
import { KINDS, type Kind } from './kinds.ts';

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

const COLLECTIONS = { services: KINDS.service, nodes: KINDS.node, secrets: KINDS.secret, configs: KINDS.config };

// The first match wins. `{id}` is one segment, and `{name}` may hold slashes.
const ROUTES: [routes: string, role: Role][] = [
  ...Object.entries(COLLECTIONS).flatMap(([name, kind]): [string, Role][] => [
    [`GET /${name}/{id}`, { is: 'inspect', kind }],
    [`GET /${name}`, { is: 'list', kind }],
    [`POST /${name}/{id}/update`, { is: 'update', kind }],
    [`POST /${name}/create, DELETE /${name}/{id}`, { is: 'plain' }],
  ]),
  ['GET /swarm, GET /info', { is: 'inspect', kind: KINDS.cluster }],
  ['POST /swarm/update', { is: 'update', kind: KINDS.cluster }],
  ['GET /volumes/{name}', { is: 'inspect', kind: KINDS.volume }],
  ['GET /volumes', { is: 'list', kind: KINDS.volume }],
  ['PUT /volumes/{name}', { is: 'update', kind: KINDS.volume }],
  ['POST /containers/{name}/attach, POST /exec/{name}/start', { is: 'hijack' }],
  [
    `GET /events, GET /services/{id}/logs, GET /tasks/{id}/logs, GET /containers/{name}/logs, GET /containers/{name}/stats,
     GET /containers/{name}/attach/ws, POST /containers/{name}/wait, POST /session, POST /grpc`,
    { is: 'stream' },
  ],
  [
    `GET /_ping, HEAD /_ping, GET /version, GET /system/df, POST /auth, GET /distribution/{name}/json,
     GET /tasks, GET /tasks/{id}, POST /swarm/init, POST /swarm/join, POST /swarm/leave, POST /swarm/unlock,
     GET /swarm/unlockkey, POST /build, POST /build/prune, POST /build/cancel, POST /commit,
     GET /networks, GET /networks/{name}, POST /networks/create, POST /networks/prune, POST /networks/{name}/connect,
     POST /networks/{name}/disconnect, DELETE /networks/{name}, POST /volumes/create, POST /volumes/prune,
     DELETE /volumes/{name}, GET /images/json, GET /images/search, GET /images/get, GET /images/{name}/get,
     GET /images/{name}/history, GET /images/{name}/json, POST /images/load, POST /images/create, POST /images/prune,
     POST /images/{name}/push, POST /images/{name}/tag, DELETE /images/{name}, GET /containers/json,
     GET /containers/{name}/json, GET /containers/{name}/top, GET /containers/{name}/changes,
     GET /containers/{name}/export, GET /containers/{name}/archive, HEAD /containers/{name}/archive,
     PUT /containers/{name}/archive, POST /containers/create, POST /containers/prune, POST /containers/{name}/start,
     POST /containers/{name}/stop, POST /containers/{name}/restart, POST /containers/{name}/kill,
     POST /containers/{name}/pause, POST /containers/{name}/unpause, POST /containers/{name}/resize,
     POST /containers/{name}/exec, POST /containers/{name}/rename, POST /containers/{name}/update,
     DELETE /containers/{name}, GET /exec/{name}/json, POST /exec/{name}/resize, GET /plugins, GET /plugins/{name}/json`,
    { is: 'plain' },
  ],
];

const TABLE = ROUTES.flatMap(([routes, role]) =>
  routes.split(/,\s+/).map((route) => {
    const [method = '', template = ''] = route.split(' ');
    const pattern = new RegExp(`^${template.replace('{id}', '([^/]+)').replace('{name}', '(.*)')}$`, 's');
    return { method, template, pattern, role };
  }),
);

export function recognise({ method, target: text }: HttpRequest): Call {
  const target = parseTarget(text);
  const apiVersion = /^\/v([\d.]+)\//.exec(target.path)?.[1];
  const path = apiVersion === undefined ? target.path : target.path.slice(apiVersion.length + 2);
  for (const route of TABLE) {
    const match = route.method === method && route.pattern.exec(path);
    if (match) return { role: route.role, template: route.template, target, apiVersion, ref: match[1] ?? '' };
  }
  return { role: { is: 'plain' }, template: undefined, target, apiVersion, ref: '' };
}

/** Whether a request is made under an API version before 1.`minor`. */
export function olderThan({ apiVersion }: Pick<Call, 'apiVersion'>, minor: number): boolean {
  if (apiVersion === undefined) return false;
  const first = Number.parseInt(apiVersion, 10) || 0;
  const second = Number(/\.(\d*)/.exec(apiVersion)?.[1] ?? 0);
  return first < 1 || (first === 1 && second < minor);
}
