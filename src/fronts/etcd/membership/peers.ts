// Asks the cluster's members, at the client URLs that they advertise, with the credentials of one caller.
import { type Member, MemberListResponse, StatusResponse } from '../../../generated/etcd/etcd.ts';
import { parseEndpoint } from '../../../relay/endpoint.ts';
import { type CallOptions, GrpcClient } from '../../../relay/grpc/client.ts';
import { GrpcError, Status } from '../../../relay/grpc/message.ts';
import { NO_BYTES } from '../../../relay/sockets.ts';
import { withTimeout } from '../../../abort.ts';
import { createUpstream } from '../../../relay/upstream.ts';
import type { RpcSpans } from '../../../telemetry/rpc.ts';
import { pause } from './deadline.ts';
import { METHOD } from '../routes.ts';

/**
 * A member answers Status and MemberList without Raft. One that takes longer is frozen or cut off, and must not hold
 * up a change.
 */
const ANSWER_MS = 2_000;
const TOKEN_POLL_MS = 100;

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
  async reach(member: Member, upstreamId: bigint | undefined, options: PeerCall): Promise<Peer | undefined> {
    const ask = async (client: GrpcClient): Promise<Peer> => {
      const status = await this.status(client, options);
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

  async status(client: GrpcClient, options: PeerCall): Promise<StatusResponse> {
    return StatusResponse.decode(await this.#read(client, METHOD.status, options));
  }

  /** The member list as this member has it, however far behind it is. A learner answers with an error. */
  async list(client: GrpcClient, options: PeerCall): Promise<Member[]> {
    return MemberListResponse.decode(await this.#read(client, METHOD.memberList, options)).members ?? [];
  }

  close(): void {
    for (const client of this.#clients.values()) client.close();
  }

  async #read(client: GrpcClient, method: string, { awaitsToken, ...options }: PeerCall): Promise<Buffer> {
    const ask = (asked: string, changes?: CallOptions): Promise<Buffer> =>
      withTimeout(ANSWER_MS, [options.signal], (signal) =>
        client.read(asked, NO_BYTES, { ...this.call, ...options, ...changes, signal }),
      );
    const answersAnyone = (): Promise<boolean> => ask(METHOD.status, { metadata: {} }).then(() => true, wantsUser);
    while (true) {
      try {
        return await ask(method);
      } catch (error) {
        const isBehind = awaitsToken && this.#mayLackToken(error) && (await answersAnyone());
        if (!isBehind || !(await pause(TOKEN_POLL_MS, options.signal))) throw error;
      }
    }
  }

  #mayLackToken(error: unknown): boolean {
    const { token, authorization } = this.call.metadata ?? {};
    if (!(error instanceof GrpcError) || !(token ?? authorization)) return false;
    return error.code === Status.CANCELLED || error.message.includes('invalid auth token');
  }

  #clientFor(url: string): GrpcClient {
    const { secure, tls, skipVerify, proxyRule } = this.upstream.upstream;
    // A token that came for a TLS upstream never travels in the clear.
    const endpoint = parseEndpoint(url, secure ? ['https'] : ['http', 'https']);
    const client =
      this.#clients.get(url) ?? new GrpcClient(createUpstream(endpoint, tls, { skipVerify, proxyRule }), this.#spans);
    this.#clients.set(url, client);
    return client;
  }
}

interface PeerCall extends CallOptions {
  readonly signal: AbortSignal;
  /**
   * A token is made through Raft, and a member that lags holds or refuses a call whose token it has yet to learn. With
   * this, such a member is asked again for as long as it answers a call that has no token.
   */
  readonly awaitsToken?: boolean;
}

/** With auth on, recent releases of etcd answer Status and MemberList only to a user. */
export function wantsUser(error: unknown): boolean {
  return error instanceof GrpcError && /user name is empty|permission denied/.test(error.message);
}

/** etcd lists a member that was added, but has never run, without client URLs. */
export function hasStarted({ clientURLs = [] }: Member): boolean {
  return clientURLs.length > 0;
}

/** As in `infra2=8e9e05c52164694d`. Operators choose names, so this one is made safe for a trailer. */
export function label({ name = '', ID = 0n }: Member): string {
  return `${encodeURIComponent(name).slice(0, 80)}=${ID.toString(16)}`;
}
