// The one HTTP/2 connection that carries callers' streams to an upstream. It is dialled again whenever it is gone.
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from 'node:http2';
import type { DialOptions, Upstream } from '../upstream.ts';
import { GrpcError, type Metadata, Status } from './message.ts';

/** Node's defaults would refuse metadata that Go accepts, and fail new streams while large replies are queued. */
export const SESSION_OPTIONS = {
  maxSessionMemory: 4096,
  maxHeaderListPairs: 16_384,
  maxSendHeaderBlockLength: 2 * 1024 * 1024,
  // Keeps a value that starts or ends with a space. Node 20 has no such option, and drops it.
  strictFieldWhitespaceValidation: false,
  // The window is also the most that one stream with a slow reader makes us hold.
  settings: { enablePush: false, initialWindowSize: 256 * 1024, maxHeaderListSize: 1024 * 1024 },
} as const;
export const CONNECTION_WINDOW_BYTES = 16 * 1024 * 1024;
const CONNECT_TIMEOUT_MS = 20_000;
/** Half of the ids that one connection has. */
const MAX_STREAMS = 2 ** 29;

interface Connection {
  readonly session: ClientHttp2Session;
  streams: number;
  /** Until then, nothing has been sent. */
  connected: boolean;
  cause?: string;
}

export interface Outgoing {
  readonly stream: ClientHttp2Stream;
  /** Why the connection is gone, or undefined while it stands. */
  readonly lost: () => GrpcError | undefined;
}

export class Link {
  readonly #upstream: Upstream;
  readonly #dial: DialOptions;
  #current: Connection | undefined;

  constructor(upstream: Upstream, dial: DialOptions = {}) {
    this.#upstream = upstream;
    this.#dial = { ...dial, tls: { ...dial.tls, ALPNProtocols: ['h2'] } };
  }

  /** Throws a GrpcError for metadata that Node will not send, such as two of `authorization`. */
  open(metadata: Metadata, endStream: boolean): Outgoing {
    if (this.#current?.streams === MAX_STREAMS) this.#current.session.close();
    const usable = this.#current && !this.#current.session.closed && !this.#current.session.destroyed;
    const connection = (usable && this.#current) || (this.#current = this.#connect());
    connection.streams++;
    try {
      const stream = connection.session.request(metadata, { endStream }).on('error', ignore);
      return { stream, lost: () => (connection.session.destroyed ? this.#failure(connection) : undefined) };
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      throw new GrpcError(Status.INTERNAL, `the metadata cannot be relayed (${code}); the call was not sent`);
    }
  }

  #connect(): Connection {
    const socket = this.#upstream.dial(this.#dial);
    const note = (error: NodeJS.ErrnoException): void => void (connection.cause ??= error.code ?? error.message);
    // HTTP/2 has no use for half of a connection.
    socket.on('error', note).once('end', () => socket.destroy());
    const session = connect('http://upstream', { ...SESSION_OPTIONS, createConnection: () => socket });
    const connection: Connection = { session, streams: 0, connected: false };
    const timer = setTimeout(() => session.destroy(new Error('no HTTP/2 greeting')), CONNECT_TIMEOUT_MS).unref();
    session.on('error', note).once('connect', () => {
      connection.connected = true;
      if (!session.destroyed) session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    });
    session.once('remoteSettings', () => clearTimeout(timer)).once('close', () => clearTimeout(timer));
    return connection;
  }

  #failure({ connected, cause = 'closed' }: Connection): GrpcError {
    const { url } = this.#upstream.endpoint;
    return new GrpcError(
      Status.UNAVAILABLE,
      connected
        ? `lost the connection to the upstream at ${url} (${cause}); the call may or may not have been applied`
        : `cannot reach the upstream at ${url} (${cause})`,
    );
  }
}

export function ignore(): void {}
