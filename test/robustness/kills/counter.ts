// Passes bytes between one command and its cluster, and tells of each request as it goes by.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { closeLater, endpoint, tempDir } from '../../lab/index.ts';

export async function startCounter(upstream: string, onRequest: (method: string) => void) {
  const server = createServer({ noDelay: true }, (client) => {
    const { socketPath, ...address } = endpoint(upstream);
    const cluster = socketPath ? connect(socketPath) : connect({ ...address, noDelay: true } as any);
    client.pipe(cluster).pipe(client);
    client.on('error', () => cluster.end());
    cluster.on('error', () => client.destroy());
    client.on('close', () => cluster.resume());
    // No client here sends a request before it has the last one's reply, so each starts a chunk.
    client.on('data', (chunk) => {
      const [, method] = /^([A-Z]{3,6}) \//.exec(chunk.toString('latin1', 0, 8)) ?? [];
      if (method) onRequest(method);
    });
  });
  const close = closeLater(server);
  const path = upstream.startsWith('unix:') && join(tempDir(), 'counter.sock');
  await once(server.listen(path ? { path } : { port: 0, host: '127.0.0.1' }), 'listening');
  return { url: path ? `unix://${path}` : `http://127.0.0.1:${(server.address() as AddressInfo).port}`, close };
}
