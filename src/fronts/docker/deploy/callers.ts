// Tells from a request which program sent it, and what for.
import { field, parseUnambiguous } from '../../../json/value.ts';
import { type HttpRequest, header } from '../../../relay/http/message.ts';
import { queryValue } from '../../../relay/http/target.ts';
import type { Call } from '../routes.ts';

/**
 * The docker provider, which Pulumi's is built on, does not name itself. It leaves Go's own user agent in place, and
 * sends registry credentials with each write even if it has none. The answer only adds a line to the summary.
 */
export function isFromProvisioner({ headers }: HttpRequest): boolean {
  const isPlainGo = header(headers, 'user-agent')?.startsWith('Go-http-client/') ?? false;
  return isPlainGo && header(headers, 'x-registry-auth') !== undefined;
}

/** The id of the service whose rollout the docker CLI waits for. Only that wait asks for the `_up-to-date` tasks. */
export function awaitedByCli({ method, headers }: HttpRequest, { template, target }: Call): string | undefined {
  if (`${method} ${template}` !== 'GET /tasks' || !header(headers, 'user-agent')?.startsWith('Docker-Client/'))
    return undefined;
  const filters = parseUnambiguous(Buffer.from(queryValue(target, 'filters') ?? ''));
  return field(filters, '_up-to-date') ? Object.keys(field(filters, 'service') ?? {})[0] : undefined;
}
