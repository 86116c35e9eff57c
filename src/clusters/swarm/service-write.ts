// A write to a service, as the front hands it over.
import type { Context } from '@opentelemetry/api';
import { type JsonObject, parseUnambiguous } from '../../json/value.ts';
import type { HttpRequest, RawHeaders } from '../../relay/http/message.ts';
import { parseTarget, queryValue } from '../../relay/http/target.ts';
import type { Service } from './daemon.ts';
import type { Versioned } from './predict-stored.ts';

/** A create, an update or a removal of a service. */
export interface ServiceWrite extends Versioned {
  readonly request: HttpRequest;
  /** The id or name in the path. Empty for a create. */
  readonly ref: string;
  /** The caller's, as side reads send them. */
  readonly headers: RawHeaders;
  /** The service as a plan read it, if it had the write's spec already. */
  readonly unchanged?: Service;
  /** The parent of the side reads' spans. */
  readonly context: Context | undefined;
}

export function bodyOf({ request: { body } }: ServiceWrite): JsonObject | undefined {
  return body && parseUnambiguous(body);
}

export function queryOf({ request }: ServiceWrite, name: string): string | undefined {
  return queryValue(parseTarget(request.target), name);
}
