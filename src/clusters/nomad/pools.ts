// Nomad allows 100 connections per client address, and all callers reach it from the sidecar's. Four pools keep one
// kind of request from using up the connections of another.
import { isIPv4 } from 'node:net';
import type { BufferBudget } from '../../relay/buffer-budget.ts';
import { HttpClient, type PoolOptions } from '../../relay/http/client.ts';
import type { Upstream } from '../../relay/upstream.ts';
import type { HttpSpans } from '../../telemetry/http.ts';

/** Nomad's default for `limits.http_max_conns_per_client`. */
const NOMAD_LIMIT = 100;
/** Each pool's part of the limit. The rest is for websockets, which leave their pool on upgrade. */
const SHARES = { writes: 0.16, variables: 0.08, ordinary: 0.2, endless: 0.5 };
/** Ten deploys from one host must fit in the limit, and each would otherwise fill this pool with its record. */
const VARIABLES_OF_A_COMMAND = 0.03;
const LOOPBACK_SOURCES = 250;
/** A request stays in its pool's queue after its caller has left, so callers that retry would fill memory. */
export const MAX_WAITING = 1024;

export interface Pools {
  /** Job writes and their side reads. */
  readonly writes: HttpClient;
  /** Locks and notes. A renewal that waited behind slow writes would let their locks expire. */
  readonly variables: HttpClient;
  readonly ordinary: HttpClient;
  /** Blocking queries and streams. */
  readonly endless: HttpClient;
}

export function createPools(
  upstream: Upstream,
  spans: HttpSpans,
  budget: BufferBudget,
  limit: number | undefined,
  isForCommand = false,
): Pools {
  const { endpoint } = upstream;
  const pool = (options: PoolOptions): HttpClient => new HttpClient(upstream, spans, options).chargeTo(budget);
  const share = (part: number): PoolOptions => {
    if (limit === undefined && endpoint.transport === 'unix') return {};
    return { maxConnections: Math.max(1, Math.floor(part * (limit ?? NOMAD_LIMIT))) };
  };
  // On Linux every 127.x.y.z is this machine, and Nomad counts each source address apart. With an agent on loopback,
  // long requests are therefore spread over many source addresses and need not queue.
  const isLoopback =
    process.platform === 'linux' &&
    endpoint.transport === 'tcp' &&
    isIPv4(endpoint.host) &&
    endpoint.host.startsWith('127.');
  let dialled = 0;
  const spread = { dialOptions: () => ({ localAddress: `127.0.46.${1 + (dialled++ % LOOPBACK_SOURCES)}` }) };
  // A pool keeps its idle connections, which count too. A command has no other callers to starve, and the steps of its
  // deploy take turns at reading and writing, so they use the same few.
  const common = isForCommand ? pool(share(SHARES.writes + SHARES.ordinary)) : undefined;
  return {
    writes: common ?? pool(share(SHARES.writes)),
    variables: pool(share(isForCommand ? VARIABLES_OF_A_COMMAND : SHARES.variables)),
    ordinary: common ?? pool(share(SHARES.ordinary)),
    endless: pool(limit === undefined && isLoopback ? spread : share(SHARES.endless)),
  };
}
