// Certificates from files, which are read again when they are rotated, and the server's side of a TLS handshake.
import { X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { createSecureContext, createServer, type SecureContext, type SecureContextOptions } from 'node:tls';
import { systemAnchors, trustAnchors } from './trust.ts';

const HANDSHAKE_TIMEOUT_MS = 30_000;

/** Paths in `TlsFiles`, PEM text in `TlsMaterial`. A CA may be a folder of files. */
export interface TlsFiles {
  readonly cert?: string;
  readonly key?: string;
  readonly ca?: string;
}
export type TlsMaterial = TlsFiles;

const NO_MATERIAL: TlsMaterial = {};
const clientContexts = new WeakMap<TlsMaterial, SecureContext>();

/** For a connection to an upstream. Without a CA of its own, it trusts the system's. */
export function clientContext(material = NO_MATERIAL): SecureContext {
  let context = clientContexts.get(material);
  if (!context) {
    const options = contextOptions(material);
    context = createSecureContext({ ...options, ca: options.ca ?? systemAnchors(process.env) });
    clientContexts.set(material, context);
  }
  return context;
}

function contextOptions({ cert, key, ca }: TlsMaterial): SecureContextOptions {
  return { cert, key, ca: ca === undefined ? undefined : trustAnchors(ca) };
}

/** Throws if the files are unusable now. Later, in the middle of a rotation, the last good set stays in use. */
export function watchTlsFiles(files: TlsFiles): () => TlsMaterial {
  const stamp = (): string =>
    [files.cert, files.key, files.ca]
      .map((path) => (path === undefined ? undefined : statSync(path)))
      .map((stats) => `${stats?.ino}:${stats?.ctimeMs}:${stats?.size}`)
      .join();
  let loadedAt = stamp();
  let material = load(files);
  return () => {
    try {
      const now = stamp();
      if (now !== loadedAt) {
        material = load(files);
        loadedAt = now;
      }
    } catch {
      // The certificate may be new and its key still old. The next connection looks again.
    }
    return material;
  };
}

/** Returns the function that takes a raw connection. With a CA, only clients that it signed reach `onSecure`. */
export function terminateTls(
  material: () => TlsMaterial,
  alpn: readonly string[],
  onSecure: (socket: Socket) => void,
  onRefused?: (cause: string) => void,
): (socket: Socket) => void {
  let current = material();
  const server = createServer(
    {
      ...contextOptions(current),
      requestCert: current.ca !== undefined,
      ALPNProtocols: [...alpn],
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    },
    onSecure,
  );
  server.on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
    const cause = String(socket.authorizationError ?? error.code);
    // A load balancer's check connects and leaves, which is no refusal.
    if (cause !== 'ECONNRESET') onRefused?.(cause);
    socket.destroy();
  });
  return (socket) => {
    const latest = material();
    if (latest !== current) {
      current = latest;
      server.setSecureContext(contextOptions(latest));
    }
    server.emit('connection', socket);
  };
}

function load(files: TlsFiles): TlsMaterial {
  const read = (path: string | undefined, block: string): string | undefined => {
    const text = path === undefined ? undefined : readPem(path);
    // Node takes an empty file for none. A listener would then trust the public CAs, and an upstream get no certificate.
    if (text !== undefined && !text.includes(`${block}-----`)) throw new Error(`${path} holds no ${block} in PEM form`);
    return text;
  };
  const pem = {
    cert: read(files.cert, 'CERTIFICATE'),
    key: read(files.key, 'PRIVATE KEY'),
    ca: read(files.ca, 'CERTIFICATE'),
  };
  // Node passes over a CA that it cannot parse, without a word.
  if (pem.ca)
    pem.ca = pem.ca.replace(/-+BEGIN CERT[^]*?(END CERTIFICATE-+\s*|$)/g, (one) => new X509Certificate(one).toString());
  // This throws if the key does not belong to the certificate.
  createSecureContext(pem);
  return pem;
}

function readPem(path: string): string {
  if (statSync(path).isDirectory())
    return readdirSync(path)
      .map((name) => readPem(join(path, name)))
      .join('\n');
  // Swarm keeps notes in header lines inside its key's PEM block, which OpenSSL refuses.
  return readFileSync(path, 'utf8').replace(/^[\w-]+:.*\r?\n(\r?\n)?/gm, '');
}
