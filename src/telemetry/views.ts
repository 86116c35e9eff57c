// A record as the fields of a log line, and as the attributes of a span or an OTLP log record.
import type { Attributes } from '@opentelemetry/api';
import { authorName } from './caller.ts';
import type { ChangeRecord } from './record.ts';

export function logMessage({ outcome }: ChangeRecord): string {
  return outcome === 'outside' ? 'outside change' : 'write';
}

export function logLevel({ status }: ChangeRecord): 'info' | 'warn' {
  return status === 'applied' ? 'info' : 'warn';
}

/** As in `update service shop_web by ci job 412: conflict`. */
export function summary(record: ChangeRecord): string {
  const { verb, kind, name, id, outcome, status } = record;
  const author = authorName(record);
  return `${verb} ${kind} ${name ?? id}${author ? ` by ${author}` : ''}: ${outcome === 'forwarded' ? status : outcome}`;
}

/** The logger adds the time. */
export function logFields({ time: _time, notes, traceId, spanId, ...fields }: ChangeRecord): object {
  return { ...fields, ...notes, trace_id: traceId, span_id: spanId };
}

export function attributesOf(record: ChangeRecord): Attributes {
  const { caller, paths, changed, rivals = [], notes: { error, ...notes } = {} } = record;
  const names = rivals.flatMap(({ by }) => by ?? []);
  const attributes: Attributes = {
    'specgate.front': record.front,
    'specgate.object.kind': record.kind,
    'specgate.object.id': record.id,
    'specgate.object.name': record.name,
    'specgate.stack': record.stack,
    'specgate.namespace': record.namespace,
    'specgate.verb': record.verb,
    'specgate.actor': record.actor,
    'specgate.caller.certificate': caller.certificate,
    'specgate.caller.token': caller.token,
    'client.address': caller.address,
    'user_agent.original': caller.userAgent,
    'specgate.policy': record.policy,
    'specgate.outcome': record.outcome,
    'specgate.status': record.status,
    'specgate.attempts': record.attempts,
    'specgate.version.base': record.version,
    'specgate.version.current': record.currentVersion,
    'specgate.version.new': record.newVersion,
    'specgate.changed': changed && [...changed],
    'specgate.paths': paths.length > 0 ? [...paths] : undefined,
    'specgate.rivals': names.length > 0 ? names : undefined,
    'error.type': error?.toString(),
  };
  for (const [name, value] of Object.entries(notes))
    attributes[`specgate.${name}`] = typeof value === 'object' ? [...value] : value;
  const present: Attributes = {};
  for (const name in attributes) if (attributes[name] !== undefined) present[name] = attributes[name];
  return present;
}
