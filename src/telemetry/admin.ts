// The admin endpoints: /livez, /readyz, /metrics, and those that `--history` adds.
import { createServer, type IncomingMessage, type RequestListener, type Server, type ServerResponse } from 'node:http';
import { enforceTimeouts } from '../node-workarounds/http-server-switches.ts';
import { reportUncaught } from '../relay/faults.ts';

/** Resolves to what is wrong, one line each. Ready means none. */
export type ReadinessCheck = () => Promise<string[]>;

export type Handler = (request: IncomingMessage, response: ServerResponse) => void | Promise<void>;
/** Handlers by their path, which has no slash at its end. */
export type AdminRoutes = ReadonlyMap<string, Handler>;

/** The server binds nothing. It takes its connections as `connection` events. */
export function createAdminServer(
  problems: ReadinessCheck,
  scrape: RequestListener | undefined,
  history?: AdminRoutes,
): Server {
  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const path = pathOf(request);
    if (path === '/livez') return answer(response, 200, 'ok');
    if (path === '/readyz') {
      const found = await problems();
      return answer(response, found.length > 0 ? 503 : 200, found.join('\n') || 'ok');
    }
    const handler = history?.get(path);
    if (handler) return handler(request, response);
    if (path === '/history') return answer(response, 404, 'no history is kept; start the sidecar with --history');
    if (path !== '/metrics') return answer(response, 404, 'not found; try /livez, /readyz or /metrics');
    if (!scrape) return answer(response, 404, 'metrics are off, because OTEL_SDK_DISABLED is set');
    scrape(request, response);
  };
  const server = createServer((request, response) => {
    serve(request, response).catch((error: unknown) => {
      reportUncaught(error);
      if (response.headersSent) response.destroy();
      else answer(response, 500, 'internal error');
    });
  });
  enforceTimeouts(server);
  return server;
}

function pathOf({ url = '' }: IncomingMessage): string {
  return url.replace(/\/*(\?.*)?$/, '');
}

export function answer(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, { 'Content-Type': 'text/plain; charset=utf-8' }).end(`${text}\n`);
}
