// The admin endpoints: /livez, /readyz and /metrics.
import { createServer, type RequestListener, type Server } from 'node:http';

/** Resolves to what is wrong, one line each. Ready means none. */
export type ReadinessCheck = () => Promise<string[]>;

/** The server binds nothing. It takes its connections as `connection` events. */
export function createAdminServer(problems: ReadinessCheck, scrape: RequestListener | undefined): Server {
  const server = createServer((request, response) => {
    const answer = (status: number, text: string): void =>
      void response.writeHead(status, { 'Content-Type': 'text/plain; charset=utf-8' }).end(`${text}\n`);
    const path = request.url?.replace(/\/*(\?.*)?$/, '');
    if (path === '/livez') answer(200, 'ok');
    else if (path === '/readyz')
      void problems().then((found) => answer(found.length > 0 ? 503 : 200, found.join('\n') || 'ok'));
    else if (path !== '/metrics') answer(404, 'not found; try /livez, /readyz or /metrics');
    else if (scrape) scrape(request, response);
    else answer(404, 'metrics are off, because OTEL_SDK_DISABLED is set');
  });
  // Node starts to enforce its timeouts on this event.
  server.emit('listening');
  return server;
}
