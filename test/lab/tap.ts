// Stands between a client and a real server. It records what passes, and lets a test act at a chosen moment.
import type { ServerResponse } from 'node:http';
import { api } from './http.ts';
import { type Received, startScriptedUpstream } from './wire.ts';

export interface TapHooks {
  /** A write is not passed on until this has settled. */
  beforeWrite?: (request: Received) => unknown;
  /** Runs once the server has answered a write. Destroying the response loses that answer. */
  afterWrite?: (response: ServerResponse) => unknown;
}

/** Replies are buffered, so streams do not work through it: give a sidecar behind it `--follow off`. */
export async function startTap(target: string, hooks: TapHooks = {}) {
  const isWrite = ({ url }: Received) => /[?&]version=/.test(url);
  const tap = await startScriptedUpstream(async (request, response) => {
    if (isWrite(request)) await hooks.beforeWrite?.(request);
    const reply = await api(target).send(request.method, request.url, request.body || undefined, request.headers);
    if (isWrite(request)) await hooks.afterWrite?.(response);
    response.writeHead(reply.status, reply.headers).end(reply.text);
  });
  return { ...tap, writes: () => tap.requests.filter(isWrite) };
}
