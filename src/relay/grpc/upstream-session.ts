// The HTTP/2 connection that carries callers' streams to an upstream. Another is dialled when it is gone or full.
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from 'node:http2';
import { closeWhenStalled } from '../../node-workarounds/tls-stall.ts';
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
  /** Resolves to whether the upstream sent its settings. */
  readonly greeted: Promise<boolean>;
  /** How many were ever opened, and how many still are. */
  streams: number;
  open: number;
  /** Until then, nothing has been sent. */
  connected: boolean;
  cause?: string;
}

export interface Outgoing {
  readonly stream: ClientHttp2Stream;
  /** Why the connection is gone, or undefined while it stands. */
  readonly lost: () => GrpcError | undefined;
}

export class UpstreamSession {
  readonly #upstream: Upstream;
  readonly #dial: DialOptions;
  readonly #onLost: () => void;
  #current: Connection | undefined;
  /** What the upstream last allowed on one connection. It means that for one client, and we carry them all. */
  #maxOpen = Number.POSITIVE_INFINITY;

  /** `onLost` is called when the upstream ends the connection in use, or says that it is going to. */
  constructor(upstream: Upstream, dial: DialOptions = {}, onLost = ignore) {
    this.#onLost = onLost;
    this.#upstream = upstream;
    this.#dial = { ...dial, tls: { ...dial.tls, ALPNProtocols: ['h2'] } };
  }

  /** Throws a GrpcError for metadata that Node will not send, such as two of `authorization`. */
  open(metadata: Metadata, endStream: boolean): Outgoing {
    const connection = this.#usable();
    connection.streams++;
    try {
      const stream = connection.session.request(metadata, { endStream }).on('error', ignore);
      connection.open++;
      stream.once('close', () => {
        connection.open--;
        this.#closeIfReplaced(connection);
      });
      return { stream, lost: () => (connection.session.destroyed ? this.#failure(connection) : undefined) };
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      throw new GrpcError(Status.INTERNAL, `the metadata cannot be relayed (${code}); the call was not sent`);
    }
  }

  /** Connects if need be. Resolves to why the upstream cannot be reached, or to undefined if it can. */
  async check(): Promise<GrpcError | undefined> {
    const connection = this.#usable();
    return (await connection.greeted) ? undefined : this.#failure({ ...connection, connected: false });
  }

  #usable(): Connection {
    const last = this.#current;
    const hasRoom = last && last.streams < MAX_STREAMS && last.open < this.#maxOpen;
    if (hasRoom && !last.session.closed && !last.session.destroyed) return last;
    this.#current = this.#connect();
    if (last) this.#closeIfReplaced(last);
    return this.#current;
  }

  #closeIfReplaced(connection: Connection): void {
    if (connection !== this.#current && connection.open === 0) connection.session.close();
  }

  #connect(): Connection {
    const socket = this.#upstream.dial(this.#dial);
    const note = (error: NodeJS.ErrnoException): void => void (connection.cause ??= error.code ?? error.message);
    // HTTP/2 has no use for half of a connection.
    socket.on('error', note).once('end', () => socket.destroy());
    closeWhenStalled(socket);
    const session = connect('http://upstream', { ...SESSION_OPTIONS, createConnection: () => socket });
    const greeted = new Promise<boolean>((resolve) => {
      session.once('remoteSettings', () => resolve(true)).once('close', () => resolve(false));
    });
    const connection: Connection = { session, greeted, streams: 0, open: 0, connected: false };
    const timer = setTimeout(() => session.destroy(new Error('no HTTP/2 greeting')), CONNECT_TIMEOUT_MS).unref();
    session.on('error', note).once('connect', () => {
      connection.connected = true;
      if (!session.destroyed) session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    });
    void greeted.then(() => clearTimeout(timer));
    session.on('remoteSettings', ({ maxConcurrentStreams }) => (this.#maxOpen = maxConcurrentStreams || this.#maxOpen));
    const lost = (): void => {
      if (connection === this.#current) this.#onLost();
    };
    session.once('goaway', lost).once('close', lost);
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
