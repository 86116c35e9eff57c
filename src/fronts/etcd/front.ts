// The etcd front: guards membership changes and scoped Txns, and lets all else through, gRPC and HTTP/1 alike.
import { setMaxListeners } from 'node:events';
import { notSent } from '../../relay/grpc/body.ts';
import { GrpcClient } from '../../relay/grpc/client.ts';
import { type GrpcCall, Status } from '../../relay/grpc/message.ts';
import { GrpcRelay } from '../../relay/grpc/relay.ts';
import type { GrpcRoute } from '../../relay/grpc/route.ts';
import { HttpClient } from '../../relay/http/client.ts';
import { HttpRelay } from '../../relay/http/relay.ts';
import { HTTP2_PREFACE, NO_BYTES, opensWith } from '../../relay/sockets.ts';
import { HttpSpans } from '../../telemetry/http.ts';
import { RpcSpans } from '../../telemetry/rpc.ts';
import type { Front, FrontContext } from '../front.ts';
import { CHANGES } from './membership/changes.ts';
import type { Etcd, EtcdOptions } from './context.ts';
import { diagnose } from './doctor.ts';
import { changeMembers } from './membership/write.ts';
import { httpErrorReply } from './replies.ts';
import { grpcRoute, httpRoute, METHOD } from './routes.ts';
import { txn } from './txn/write.ts';

/** A shutdown waits 7 s for replies. A change that is committed must be reported within them. */
const SHUTDOWN_PATIENCE_MS = 4_000;
/** A member that wants credentials has still answered. */
const NO_ANSWER: ReadonlySet<number> = new Set([Status.CANCELLED, Status.UNIMPLEMENTED, Status.UNAVAILABLE]);

export function createEtcdFront(front: FrontContext, options: EtcdOptions): Front {
  const { upstream, telemetry, limits, budget } = front;
  const spans = new RpcSpans(telemetry, 'etcd');
  const stopping = new AbortController();
  // Each queued membership change listens to it.
  setMaxListeners(0, stopping.signal);
  const etcd: Etcd = { ...options, front, spans, client: new GrpcClient(upstream, spans), stopping: stopping.signal };
  const grpc = new GrpcRelay({
    upstream,
    observer: spans,
    limits,
    budget,
    disconnectsWithUpstream: true,
    route: (call) => route(etcd, call),
  });
  const httpSpans = new HttpSpans(telemetry, 'etcd');
  const api = { route: httpRoute, error: httpErrorReply };
  const http = new HttpRelay({ api, limits, budget, observer: httpSpans, client: new HttpClient(upstream, httpSpans) });

  return {
    // gRPC clients offer only h2. Others must get HTTP/1, since a plaintext etcd takes all HTTP/2 for gRPC.
    alpn: ['http/1.1', 'h2'],
    accept(socket, admitted) {
      opensWith(socket, HTTP2_PREFACE, limits.readTimeoutMs, (h2) => (h2 ? grpc : http).accept(socket, admitted));
    },
    async probe(signal) {
      const { code, details } = await etcd.client.call(METHOD.status, NO_BYTES, { signal });
      if (!NO_ANSWER.has(code)) return;
      const cause = signal.aborted ? 'timed out' : details;
      throw new Error(`the upstream at ${upstream.endpoint.url} does not answer as etcd (${cause})`);
    },
    diagnose: (signal) => diagnose(etcd, signal),
    async drain() {
      const reason = notSent(Status.UNAVAILABLE, 'the sidecar is shutting down');
      const timer = setTimeout(() => stopping.abort(reason), SHUTDOWN_PATIENCE_MS);
      await Promise.all([grpc.drain(), http.drain()]);
      clearTimeout(timer);
      etcd.client.close();
    },
  };
}

function route(etcd: Etcd, { method }: GrpcCall): GrpcRoute {
  const change = CHANGES.get(method);
  if (change) return { mode: 'buffer', known: true, handle: (exchange) => changeMembers(etcd, change, exchange) };
  if (method === METHOD.txn && etcd.scopes.length > 0)
    return { mode: 'buffer', known: true, handle: (exchange) => txn(etcd, exchange) };
  return grpcRoute(method);
}
