// Recognises specgate's configs, and keeps the command of `run` from removing them, as a script that tidies up would.
import type { HttpClient } from '../../relay/http/client.ts';
import { header, type HttpRequest } from '../../relay/http/message.ts';
import type { Route } from '../../relay/http/route.ts';
import { OWN_CALL_HEADER } from '../../release/lock-contract.ts';
import { sideReadHeaders } from '../shared/http-write.ts';
import { isRemovalByCommand, refusingOwn } from '../shared/own-objects.ts';
import { recognise } from './routes.ts';

const FORMAT_LABEL = /^specgate\.\w+\.format$/;
const READ_TIMEOUT_MS = 35_000;

/** Whether a write is a deploy's own, to its lock, queue or record. The header alone hides no other object's write. */
export function isOwnConfig(kind: string, name: string | undefined, { headers }: HttpRequest): boolean {
  return kind === 'config' && header(headers, OWN_CALL_HEADER) !== undefined && (name?.startsWith('specgate-') ?? true);
}

export function keepingOwnConfigs(client: HttpClient, request: HttpRequest, route: Route): Route {
  if (!isRemovalByCommand(request) || recognise(request).template !== '/configs/{id}') return route;
  // If the read fails, the daemon gets the removal, and words its own refusal.
  return refusingOwn(route, () => ownConfig(client, request).catch(() => undefined));
}

/** The daemon finds a config by id, name or id prefix, and in the same way for a read as for a removal. */
async function ownConfig(client: HttpClient, { target, headers }: HttpRequest): Promise<string | undefined> {
  const read = { method: 'GET', target, headers: sideReadHeaders(headers) };
  const { status, body } = await client.fetch(read, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  if (status !== 200) return undefined;
  const { Name, Labels } = (JSON.parse(body.toString()) as { Spec: { Name: string; Labels?: object } }).Spec;
  const isOwn = Name.startsWith('specgate-') && Object.keys(Labels ?? {}).some((label) => FORMAT_LABEL.test(label));
  return isOwn ? `config ${Name}` : undefined;
}
