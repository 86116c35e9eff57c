// Names what passes through, for spans and metrics, and says which calls may never end. A key is never part of a name.
import type { GrpcRoute } from '../../relay/grpc/route.ts';
import type { HttpRequest } from '../../relay/http/message.ts';
import type { Route } from '../../relay/http/route.ts';
import { isTrue, parseTarget, queryValue } from '../../relay/http/target.ts';

/** What the front calls or guards. */
export const METHOD = {
  range: 'etcdserverpb.KV/Range',
  txn: 'etcdserverpb.KV/Txn',
  memberList: 'etcdserverpb.Cluster/MemberList',
  status: 'etcdserverpb.Maintenance/Status',
  moveLeader: 'etcdserverpb.Maintenance/MoveLeader',
  roleList: 'etcdserverpb.Auth/RoleList',
} as const;

/** A star marks a stream, or a call that waits for another client. */
const SERVICES = {
  'etcdserverpb.KV': 'Range RangeStream Put DeleteRange Txn Compact',
  'etcdserverpb.Watch': 'Watch*',
  'etcdserverpb.Lease': 'LeaseGrant LeaseRevoke LeaseKeepAlive* LeaseTimeToLive LeaseLeases',
  'etcdserverpb.Cluster': 'MemberList',
  'etcdserverpb.Maintenance': 'Alarm Status Defragment Hash HashKV Snapshot MoveLeader Downgrade',
  'etcdserverpb.Auth': `AuthEnable AuthDisable AuthStatus Authenticate
    UserAdd UserGet UserList UserDelete UserChangePassword UserGrantRole UserRevokeRole
    RoleAdd RoleGet RoleList RoleDelete RoleGrantPermission RoleRevokePermission`,
  'v3lockpb.Lock': 'Lock* Unlock',
  'v3electionpb.Election': 'Campaign* Proclaim Leader Observe* Resign',
  'grpc.health.v1.Health': 'Check Watch*',
};
const GRPC_ROUTES = new Map<string, GrpcRoute>(
  Object.entries(SERVICES).flatMap(([service, names]) =>
    names
      .split(/\s+/)
      .map(
        (name) =>
          [`${service}/${name.replace('*', '')}`, { mode: 'pass', known: true, endless: name.endsWith('*') }] as const,
      ),
  ),
);

export function grpcRoute(method: string): GrpcRoute {
  return GRPC_ROUTES.get(method) ?? { mode: 'pass', known: false };
}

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
