// The admin endpoints: /livez and /readyz.
import { createServer, type Server } from 'node:http';

/** Resolves to what is wrong, one line each. Ready means none. */
export type ReadinessCheck = () => Promise<string[]>;

/** The server binds nothing. It takes its connections as `connection` events. */
export function createAdminServer(problems: ReadinessCheck): Server {
  const server = createServer((request, response) => {
    const answer = (status: number, text: string): void =>
      void response.writeHead(status, { 'Content-Type': 'text/plain; charset=utf-8' }).end(`${text}\n`);
    const path = request.url?.replace(/\/*(\?.*)?$/, '');
    if (path === '/livez') answer(200, 'ok');
    else if (path === '/readyz')
      void problems().then((found) => answer(found.length > 0 ? 503 : 200, found.join('\n') || 'ok'));
    else answer(404, 'not found; try /livez or /readyz');
  });
  // Node starts to enforce its timeouts on this event.
  server.emit('listening');
  return server;
}
