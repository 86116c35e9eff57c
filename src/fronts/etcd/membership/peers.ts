// Asks the cluster's members, at the client URLs that they advertise, with the credentials of one caller.
import { type Member, MemberListResponse, StatusResponse } from '../../../generated/etcd/etcd.ts';
import { parseEndpoint } from '../../../relay/endpoint.ts';
import { type CallOptions, GrpcClient } from '../../../relay/grpc/client.ts';
import { NO_BYTES } from '../../../relay/sockets.ts';
import { createUpstream } from '../../../relay/upstream.ts';
import type { RpcSpans } from '../../../telemetry/rpc.ts';
import { withTimeout } from './deadline.ts';
import { METHOD } from '../routes.ts';

/**
 * A member answers Status and MemberList without Raft. One that takes longer is frozen or cut off, and must not hold
 * up a change.
 */
const ANSWER_MS = 2_000;

export interface Peer {
  readonly member: Member;
  readonly client: GrpcClient;
  /** As it was when the member was reached. */
  readonly status: StatusResponse;
}

export class Peers {
  readonly upstream: GrpcClient;
  readonly call: CallOptions;
  readonly #spans: RpcSpans;
  readonly #clients = new Map<string, GrpcClient>();

  constructor(upstream: GrpcClient, spans: RpcSpans, call: CallOptions) {
    this.upstream = upstream;
    this.#spans = spans;
    this.call = call;
  }

  /** Undefined if the member answers at none of its URLs. The upstream member is asked over the existing connection. */
  async reach(member: Member, upstreamId: bigint | undefined, signal: AbortSignal): Promise<Peer | undefined> {
    const ask = async (client: GrpcClient): Promise<Peer> => {
      const status = await this.status(client, { signal });
      // Members that all advertise localhost would otherwise pass for one another.
      if (status.header?.member_id !== member.ID) throw new Error('another member answered');
      return { member, client, status };
    };
    const tries =
      member.ID === upstreamId
        ? [ask(this.upstream)]
        : (member.clientURLs ?? []).map(async (url) => ask(this.#clientFor(url)));
    return Promise.any(tries).catch(() => undefined);
  }

  async status(client: GrpcClient, options: AbortableCall): Promise<StatusResponse> {
    return StatusResponse.decode(await this.#read(client, METHOD.status, options));
  }

  /** The member list as this member has it, however far behind it is. A learner answers with an error. */
  async list(client: GrpcClient, options: AbortableCall): Promise<Member[]> {
    return MemberListResponse.decode(await this.#read(client, METHOD.memberList, options)).members ?? [];
  }

  close(): void {
    for (const client of this.#clients.values()) client.close();
  }

  #read(client: GrpcClient, method: string, options: AbortableCall): Promise<Buffer> {
    return withTimeout(ANSWER_MS, options.signal, (signal) =>
      client.read(method, NO_BYTES, { ...this.call, ...options, signal }),
    );
  }

  #clientFor(url: string): GrpcClient {
    const { secure, tls } = this.upstream.upstream;
    // A token that came for a TLS upstream never travels in the clear.
    const endpoint = parseEndpoint(url, secure ? ['https'] : ['http', 'https']);
    const client = this.#clients.get(url) ?? new GrpcClient(createUpstream(endpoint, tls), this.#spans);
    this.#clients.set(url, client);
    return client;
  }
}

type AbortableCall = CallOptions & { readonly signal: AbortSignal };

/** etcd lists a member that was added, but has never run, without client URLs. */
export function hasStarted({ clientURLs = [] }: Member): boolean {
  return clientURLs.length > 0;
}

/** As in `infra2=8e9e05c52164694d`. Operators choose names, so this one is made safe for a trailer. */
export function label({ name = '', ID = 0n }: Member): string {
  return `${encodeURIComponent(name).slice(0, 80)}=${ID.toString(16)}`;
}
