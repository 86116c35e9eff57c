// Temporary folders, free ports, servers and waiting.
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { createServer, type Server, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from './cleanup.ts';

/** The name is short because a socket's path may not pass 107 bytes. */
export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'sg-'));
  defer(() => rm(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/** A port that was handed out may not be bound yet, or its daemon may be restarting. */
const handedOut = new Set<number>();

/** A loopback port from below the ephemeral range, so that no outgoing connection takes it before it is bound. */
export async function freePort(): Promise<number> {
  const port = 10_000 + Math.floor(Math.random() * 20_000);
  if (handedOut.has(port)) return freePort();
  handedOut.add(port);
  const server = createServer().listen(port, '127.0.0.1');
  try {
    await once(server, 'listening');
  } catch (error) {
    if (error.code === 'EADDRINUSE') return freePort();
    throw error;
  }
  await once(server.close(), 'close');
  return port;
}

/** Closes a server and its connections at clean-up. Returns the same step, for a test that wants it sooner. */
export function closeLater(server: Server) {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  const close = () => {
    for (const socket of sockets) socket.destroy();
    return new Promise<void>((resolve) => server.close(() => resolve()));
  };
  defer(close);
  return close;
}

/** Polls until the check gives a truthy value, and returns it. A check that throws is tried again. */
export async function waitFor<T>(what: string, check: () => T | Promise<T>, timeoutMs = 30_000): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 1.5, 100)) {
    let cause: unknown;
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`, { cause });
    await sleep(pauseMs);
  }
}
