// The Engine API front: guards versioned writes, records what reads return, and lets all else through.
import { HttpClient } from '../../relay/http/client.ts';
import type { HttpRequest } from '../../relay/http/message.ts';
import { HttpRelay } from '../../relay/http/relay.ts';
import type { Route } from '../../relay/http/route.ts';
import { closeWhenPeerIsGone, HTTP2_PREFACE, opensWith, splice } from '../../relay/sockets.ts';
import { bufferedIn } from '../../relay/transit.ts';
import { HttpSpans } from '../../telemetry/http.ts';
import type { Front } from '../front.ts';
import type { DeployRouter } from '../shared/deploy-routes.ts';
import type { SwarmContext } from '../shared/swarm/flags.ts';
import { keepFollowing } from '../shared/swarm/follow.ts';
import { Bases, type Engine, isComparable, PLAIN, type Recorder, viewOf } from './bases.ts';
import { diagnose } from './doctor.ts';
import { followOnce } from './follower.ts';
import { keepingOwnConfigs } from './own-configs.ts';
import { turnlessRoute } from './records.ts';
import { errorReply } from './replies.ts';
import { rereadsSpecs } from './rereads.ts';
import { recognise } from './routes.ts';
import { writeObject } from './write.ts';

export function createDockerFront(sidecar: SwarmContext, isUnderRun = false): Front {
  const { upstream, telemetry, limits, budget } = sidecar;
  const spans = new HttpSpans(telemetry, 'docker');
  const client = new HttpClient(upstream, spans);
  const engine: Engine = { sidecar, client, bases: new Bases(sidecar.ledger) };
  let duringDeploy: DeployRouter | undefined;
  const api = {
    route(request: HttpRequest) {
      const usual = route(engine, request);
      const found = duringDeploy?.(request, usual) ?? usual;
      return isUnderRun ? keepingOwnConfigs(client, request, found) : found;
    },
    error: errorReply,
  };
  const relay = new HttpRelay({ api, client, observer: spans, limits, budget });
  const stopping = new AbortController();
  if (sidecar.follow)
    void keepFollowing('docker', sidecar, PLAIN, stopping.signal, (following) => followOnce(engine, following));

  return {
    alpn: ['http/1.1', 'h2'],
    accept(socket, admitted) {
      opensWith(socket, HTTP2_PREFACE, limits.readTimeoutMs, (isHttp2) => {
        if (!isHttp2) return relay.accept(socket, admitted);
        // A whole deploy must see every write, and would see none that is made in HTTP/2.
        if (!admitted || duringDeploy) {
          socket.destroy();
          return;
        }
        // No guarded route is looked for in HTTP/2, so the connection goes to the daemon byte for byte.
        closeWhenPeerIsGone(socket);
        const daemon = upstream.dial({ tls: { ALPNProtocols: ['h2'] } });
        const heldBytes = (): number => bufferedIn(socket) + bufferedIn(daemon);
        socket.once('close', budget.transit.add({ heldBytes, cut: () => socket.destroy() }));
        splice(socket, daemon);
      });
    },
    async probe(signal) {
      const { status } = await client.fetch({ method: 'GET', target: '/_ping', headers: [] }, { signal });
      // A 401 or 403 from a gateway in front of the daemon still shows that the upstream is there.
      if (status >= 500) throw new Error(`the upstream at ${upstream.endpoint.url} answered ${status}`);
    },
    diagnose: (signal) => diagnose(client, signal),
    openCluster: async () =>
      (await import('./deploy-routes.ts')).openSwarm(engine, api, (router) => (duringDeploy = router)),
    drain() {
      stopping.abort();
      return relay.drain();
    },
  };
}

function route(engine: Engine, request: HttpRequest): Route {
  const call = recognise(request);
  const { role, template } = call;
  if (role.is === 'hijack') return { mode: 'hijack', template };
  if (!('kind' in role))
    return turnlessRoute(engine, request.method, call) ?? { mode: 'pass', template, endless: role.is === 'stream' };
  const { kind } = role;
  if (role.is === 'update') {
    return { mode: 'buffer', template, handle: (exchange) => writeObject(engine, call, kind, exchange) };
  }
  if (kind.name === 'service' && !isComparable(call)) return { mode: 'pass', template };
  let recording: Recorder | undefined;
  const recorder = (): Recorder => {
    const rereads = kind.name === 'service' && rereadsSpecs(request.headers);
    // docker-py's reads must be recorded in the order in which it made them, so its lists are not deferred.
    if (role.is === 'list' && !rereads) return engine.bases.listRecorder(kind, viewOf(call));
    const ref = role.is === 'list' ? undefined : call.ref;
    return engine.bases.recorder(kind, viewOf(call), 'read', { ref, rereads });
  };
  return {
    mode: 'watch',
    template,
    watch: (reply) => (reply.statusCode === 200 ? (recording = recorder()).push : undefined),
    keptBytes: () => recording?.keptBytes() ?? 0,
  };
}
