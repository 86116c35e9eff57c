// The etcd front: guards membership changes and scoped Txns, and lets all else through, over gRPC or HTTP/1.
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
import type { Etcd, EtcdOptions } from './context.ts';
import { diagnose } from './doctor.ts';
import { CHANGES } from './membership/changes.ts';
import { changeMembers } from './membership/write.ts';
import { httpErrorReply } from './replies.ts';
import { GRPC_ROUTES, httpRoute, METHOD } from './routes.ts';
import { writeTxn } from './txn/write.ts';

/** A shutdown waits 7 s for replies, so membership changes stop waiting sooner and can still report a commit. */
const SHUTDOWN_GRACE_MS = 4_000;
/** The codes that fail the probe. Any other, such as a demand for credentials, shows that etcd is answering. */
const NO_ANSWER: ReadonlySet<number> = new Set([Status.CANCELLED, Status.UNIMPLEMENTED, Status.UNAVAILABLE]);

export function createEtcdFront(sidecar: FrontContext, options: EtcdOptions): Front {
  const { upstream, telemetry, limits, budget } = sidecar;
  const spans = new RpcSpans(telemetry, 'etcd');
  const stopping = new AbortController();
  const etcd: Etcd = { ...options, sidecar, spans, client: new GrpcClient(upstream, spans), stopping: stopping.signal };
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
      opensWith(socket, HTTP2_PREFACE, limits.readTimeoutMs, (isHttp2) => {
        if (isHttp2) grpc.accept(socket, admitted);
        else http.accept(socket, admitted);
      });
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
      const timer = setTimeout(() => stopping.abort(reason), SHUTDOWN_GRACE_MS);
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
    return { mode: 'buffer', known: true, handle: (exchange) => writeTxn(etcd, exchange) };
  return GRPC_ROUTES.get(method) ?? { mode: 'pass', known: false };
}
