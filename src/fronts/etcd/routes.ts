// Names what passes through, for spans and metrics, and says which calls may never end. A key is never part of a name.
import type { GrpcRoute } from '../../relay/grpc/route.ts';
import type { HttpRequest } from '../../relay/http/message.ts';
import type { Route } from '../../relay/http/route.ts';
import { isTrue, parseTarget, queryValue } from '../../relay/http/target.ts';
import { NAMED_METHODS } from './span-names.ts';

/** What the front calls or guards. */
export const METHOD = {
  range: 'etcdserverpb.KV/Range',
  txn: 'etcdserverpb.KV/Txn',
  memberList: 'etcdserverpb.Cluster/MemberList',
  status: 'etcdserverpb.Maintenance/Status',
  moveLeader: 'etcdserverpb.Maintenance/MoveLeader',
  roleList: 'etcdserverpb.Auth/RoleList',
} as const;

/** Streams, and calls that wait for another client. */
const ENDLESS_METHODS = [
  'etcdserverpb.Watch/Watch',
  'etcdserverpb.Lease/LeaseKeepAlive',
  'v3lockpb.Lock/Lock',
  'v3electionpb.Election/Campaign',
  'v3electionpb.Election/Observe',
  'grpc.health.v1.Health/Watch',
];

export const GRPC_ROUTES = new Map<string, GrpcRoute>();
for (const method of NAMED_METHODS) GRPC_ROUTES.set(method, { mode: 'pass', known: true, endless: false });
for (const method of ENDLESS_METHODS) GRPC_ROUTES.set(method, { mode: 'pass', known: true, endless: true });

const PLAIN = /^\/(health|version|metrics|livez|readyz)$/;
const GATEWAY = /^\/v3(?:beta)?\/(kv|watch|lease|cluster|maintenance|auth|lock|election)(\/.*)?$/;
const GATEWAY_STREAM = /\/(watch|lease\/keepalive|lock\/lock|election\/(campaign|observe))$/;

export function httpRoute(request: HttpRequest): Route {
  const target = parseTarget(request.target);
  const { path } = target;
  if (PLAIN.test(path)) return { mode: 'pass', template: path };
  if (path.startsWith('/v2/keys'))
    return { mode: 'pass', template: '/v2/keys/{key}', endless: isTrue(queryValue(target, 'wait')) };
  const [, service, method] = GATEWAY.exec(path) ?? [];
  if (!service) return { mode: 'pass' };
  return { mode: 'pass', template: `/v3/${service}${method ? '/{method}' : ''}`, endless: GATEWAY_STREAM.test(path) };
}
