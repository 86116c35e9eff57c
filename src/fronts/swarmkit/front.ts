// The SwarmKit front: guards versioned writes, records what reads and watches return, and lets all else through.
import type { Socket } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { ListRequest } from '../../generated/swarmkit/control.ts';
import { GrpcClient } from '../../relay/grpc/client.ts';
import { STATUS_NAMES, Status } from '../../relay/grpc/message.ts';
import { GrpcRelay } from '../../relay/grpc/relay.ts';
import { HTTP2_PREFACE, opensWith } from '../../relay/sockets.ts';
import { terminateTls } from '../../relay/tls.ts';
import type { DialOptions, Upstream } from '../../relay/upstream.ts';
import { RpcSpans } from '../../telemetry/rpc.ts';
import { keepFollowing } from '../shared/swarm/follow.ts';
import type { Front } from '../front.ts';
import type { SwarmContext } from '../shared/swarm/flags.ts';
import { selfSigned } from './self-signed.ts';
import { watchOnce } from './follower.ts';
import { CONTROL } from './kinds.ts';
import { Bases, type Control, PLAIN } from './bases.ts';
import { createRouter, refusingServiceWrites } from './routes.ts';

const ALPN = ['h2'];
/**
 * The probe lists nodes by a prefix that no id has. It must succeed, because the daemon logs an error for each failed
 * call.
 */
const PROBE = ListRequest.encode({ filters: { id_prefixes: ['-'] } }).finish();

export function createSwarmkitFront(sidecar: SwarmContext): Front {
  const { upstream, telemetry, limits, budget } = sidecar;
  const dial = dialOptions(upstream);
  const spans = new RpcSpans(telemetry, 'swarmkit');
  const client = new GrpcClient(upstream, spans, dial);
  const control: Control = { sidecar, client, bases: new Bases(sidecar.ledger) };
  const usualRoute = createRouter(control);
  let route = usualRoute;
  const relay = new GrpcRelay({ route: (call) => route(call), upstream, dial, observer: spans, limits, budget });
  const stopping = new AbortController();
  if (sidecar.follow)
    void keepFollowing('swarmkit', sidecar, PLAIN, stopping.signal, (following) => watchOnce(control, following));

  const certificate = selfSigned();
  // A listener that was given no certificate still offers TLS, since SwarmKit's clients will dial nothing else.
  const offerTls = (admitted: boolean): ((socket: Socket) => void) =>
    terminateTls(
      () => certificate,
      ALPN,
      (socket) => {
        socket.on('error', () => socket.destroy());
        accept(socket, admitted);
      },
    );
  const handshakeAdmitted = offerTls(true);
  const handshakeRefused = offerTls(false);
  const accept = (socket: Socket, admitted: boolean): void =>
    opensWith(socket, HTTP2_PREFACE, limits.readTimeoutMs, (isHttp2) => {
      if (isHttp2) relay.accept(socket, admitted);
      else if ('encrypted' in socket) socket.destroy();
      else if (admitted) handshakeAdmitted(socket);
      else handshakeRefused(socket);
    });

  return {
    alpn: ALPN,
    accept,
    async probe(signal) {
      const { code, details } = await client.call(`${CONTROL}/ListNodes`, PROBE, { signal });
      if (code === Status.OK) return;
      const cause = signal.aborted ? 'no answer in time' : `${STATUS_NAMES[code]}: ${details}`;
      throw new Error(`cannot use the upstream at ${upstream.endpoint.url} (${cause})`);
    },
    // `doctor` has already run the probe, which succeeds only on a manager with a leader. The API has no version to
    // ask for.
    diagnose: async () => [{ level: 'ok', text: 'a manager, in a Swarm that has a leader' }],
    refuseOutsideDeploy(onRefused) {
      route = refusingServiceWrites(usualRoute, onRefused);
    },
    drain() {
      stopping.abort();
      return relay.drain();
    },
  };
}

/** SwarmKit always speaks TLS, and a manager's certificate names its role instead of its address. */
function dialOptions({ endpoint, tls }: Upstream): DialOptions {
  return {
    forceTls: true,
    tls: {
      // On a Unix socket the file's permissions vouch for the server, so its certificate is checked only if a CA was
      // given.
      rejectUnauthorized: endpoint.transport !== 'unix' || tls?.().ca !== undefined,
      checkServerIdentity(host, peer) {
        const isManager = checkServerIdentity('swarm-manager', peer) === undefined;
        return isManager ? undefined : checkServerIdentity(host, peer);
      },
    },
  };
}
