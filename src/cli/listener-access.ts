// Who may connect to a listener. Whoever does acts with the sidecar's socket or certificate, so a listener must be no
// more open than its upstream.
import { BlockList, isIP } from 'node:net';
import type { FrontDefinition } from '../fronts/definition.ts';
import type { Endpoint } from '../relay/endpoint.ts';
import { isOwnUserPort } from '../relay/own-user.ts';
import { canFindPeerUser } from '../relay/peer-user.ts';
import { accessTo, type Permissions, type SocketAccess } from '../relay/unix-socket.ts';
import type { Upstream } from '../relay/upstream.ts';
import { UsageError, type Values } from '../settings/setting.ts';
import { ACCESS } from './flags/table.ts';

/** With neither field, whoever reaches the listener and passes its TLS is served. */
export interface ListenerAccess {
  /** Who may open a unix socket now. The upstream's own socket can come later, or change. */
  readonly permissions?: () => Permissions;
  /** A loopback port serves only the sidecar's user and root. */
  readonly ownUserOnly?: boolean;
}

const CLOSED: Permissions = { mode: 0o600 };
const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Whether the sidecar gets in by something of its own: a socket's permissions, an ssh login or a certificate. */
export function lendsRights({ endpoint, tls }: Upstream): boolean {
  return endpoint.transport !== 'tcp' || tls?.().cert !== undefined;
}

/** Whether the sidecar gets in by its login to a proxy, or by its uid at another sidecar. */
function lendsIndirectly({ endpoint, proxy }: Upstream): boolean {
  if (proxy?.login !== undefined) return true;
  return endpoint.transport === 'tcp' && isLoopback(endpoint.host) && isOwnUserPort(endpoint.port);
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || (isIP(host) !== 0 && LOOPBACK.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4'));
}

/** Throws if the listener would be too open. */
export function checkListenerAccess(
  definition: FrontDefinition,
  listen: Endpoint,
  upstream: Upstream,
  values: Values,
): ListenerAccess {
  const wantsCertificates = values.has(definition.listen.ca);
  if (listen.transport === 'unix')
    return { permissions: socketPermissions(listen, upstream.endpoint, wantsCertificates, values) };
  if (wantsCertificates || values.get(ACCESS.insecureListen)) return {};
  const risk = `would act with the sidecar's rights at ${upstream.endpoint.url}`;
  const flag = `--${definition.listen.address.flag}`;
  const remedies = `require client certificates with ${flag}-cert, -key and -ca, or add --${ACCESS.insecureListen.flag}`;
  if (!isLoopback(listen.host))
    throw new UsageError(
      `anyone who can reach ${listen.url} ${risk}. Listen on 127.0.0.1, or ${remedies} if the network is closed`,
    );
  if (!lendsRights(upstream) && !lendsIndirectly(upstream)) return {};
  if (canFindPeerUser()) return { ownUserOnly: true };
  const socket = definition.listen.schemes.includes('unix') ? `give ${flag} a unix socket, or ` : '';
  throw new UsageError(
    `every user of this machine ${risk}, since this system does not tell who connects to ${listen.url}: ` +
      `${socket}${remedies} if you are its only user`,
  );
}

function socketPermissions(
  listen: { readonly path: string },
  upstream: Endpoint,
  wantsCertificates: boolean,
  values: Values,
): () => Permissions {
  const gid = values.get(ACCESS.socketGroup);
  const mode = values.get(ACCESS.socketMode) ?? (gid === undefined ? undefined : 0o660);
  if (upstream.transport !== 'unix' || (wantsCertificates && mode !== undefined))
    return () => (mode === undefined ? CLOSED : { mode, gid });

  const decide = (access: SocketAccess): Permissions => {
    const usual = likeUpstream(access);
    return mode === undefined ? usual : { mode, gid: gid ?? usual.gid };
  };
  const now = accessTo(upstream.path);
  if (now && exceeds(decide(now), now)) {
    const allowed = now.groups.length > 0 ? `its owner and group ${now.groups.join(' or ')}` : 'its owner';
    throw new UsageError(
      `${listen.path} would be more open than ${upstream.path}, which only ${allowed} can open. ` +
        `Leave out --${ACCESS.socketMode.flag} and --${ACCESS.socketGroup.flag} to match it, or open the upstream's socket first`,
    );
  }
  return () => {
    const access = accessTo(upstream.path);
    return access && !exceeds(decide(access), access) ? decide(access) : CLOSED;
  };
}

function likeUpstream({ everyone, groups }: SocketAccess): Permissions {
  if (everyone) return { mode: 0o666 };
  // Only root can give a file to a group that it is not in.
  const gid = groups.find((group) => process.geteuid?.() === 0 || process.getgroups?.().includes(group));
  return gid === undefined ? CLOSED : { mode: 0o660, gid };
}

function exceeds({ mode, gid = process.getegid?.() ?? -1 }: Permissions, { everyone, groups }: SocketAccess): boolean {
  return !everyone && ((mode & 0o002) !== 0 || ((mode & 0o020) !== 0 && !groups.includes(gid)));
}
