// What `--history` adds to the admin listener. That has no login, so other sites' pages must not be able to read it.
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { DeferredTasks } from '../relay/deferred.ts';
import { type AdminRoutes, answer, type Handler } from './admin.ts';
import { isLoopback } from './caller.ts';
import type { History } from './history.ts';
import { type HistoryQuery, historyReply, parseQuery } from './history-query.ts';
import { PAGE_FILES } from './page-files.js';
import type { PresentReply } from './record.ts';

const HEADERS = {
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
  'Cross-Origin-Resource-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
  'Referrer-Policy': 'no-referrer',
  'Cache-Control': 'no-store',
};
/** A reader that has stopped would keep entries alive that the history has dropped. */
const SEND_TIMEOUT_MS = 30_000;

export function historyRoutes(history: History, deferred: DeferredTasks, present?: () => PresentReply): AdminRoutes {
  const serveHistory: Handler = async (request, response) => {
    let query: HistoryQuery;
    try {
      query = parseQuery(new URLSearchParams(request.url?.replace(/^[^?]*/, '')));
    } catch (error) {
      return answer(response, 400, (error as Error).message);
    }
    // The writes that were answered a moment ago are not in the history yet.
    deferred.flush();
    response.writeHead(200, { ...HEADERS, 'Content-Type': 'application/json' });
    const signal = AbortSignal.timeout(SEND_TIMEOUT_MS);
    await pipeline(historyReply(history, query), response, { signal }).catch(() => response.destroy());
  };
  const servePresent: Handler = (_request, response) => {
    const reply = present?.() ?? { format: 1, isPending: false, releases: [], states: [], gaps: [] };
    response.writeHead(200, { ...HEADERS, 'Content-Type': 'application/json' }).end(`${JSON.stringify(reply)}\n`);
  };
  const handlers: Record<string, Handler> = { '/history': serveHistory, '/present': servePresent };
  for (const [path, { type, text }] of Object.entries(PAGE_FILES)) {
    const headers = { ...HEADERS, 'Content-Type': `${type}; charset=utf-8` };
    handlers[path] = (_request, response) => void response.writeHead(200, headers).end(text);
  }
  return new Map(Object.entries(handlers).map(([path, handler]) => [path, readOnly(handler)]));
}

function readOnly(handler: Handler): Handler {
  return (request, response) => {
    if (isForeign(request)) return answer(response, 403, 'open this listener by its address, or as localhost');
    if (request.method === 'GET' || request.method === 'HEAD') return handler(request, response);
    return answer(response.setHeader('Allow', 'GET, HEAD'), 405, 'the history is read-only');
  };
}

/** Any site can point its own name at 127.0.0.1, and its pages could then read a listener that answers to that name. */
function isForeign({ socket, headers: { host = 'localhost' } }: IncomingMessage): boolean {
  if (!isLoopback(socket.localAddress)) return false;
  const name = host.replace(/:\d*$/, '').replace(/^\[(.*)\]$/, '$1');
  return name.toLowerCase() !== 'localhost' && isIP(name) === 0;
}
