// Server and client spans and durations by the HTTP semantic conventions. Queries and bodies are never recorded.
import type { ClientRequest, IncomingMessage } from 'node:http';
import {
  type Attributes,
  type Context,
  type Histogram,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import { type RawHeaders, withoutHeaders } from '../relay/http/message.ts';
import { parseTarget } from '../relay/http/target.ts';
import type { Upstream } from '../relay/upstream.ts';
import { clip } from './clip.ts';
import { durations, secondsSince } from './durations.ts';
import { traceFields } from './log.ts';
import { callerContext, traceHeaders } from './propagation.ts';
import type { Telemetry } from './telemetry.ts';

const KNOWN_METHODS = new Set(['CONNECT', 'DELETE', 'GET', 'HEAD', 'OPTIONS', 'PATCH', 'POST', 'PUT', 'TRACE']);
const TRACEPARENT = new Set(['traceparent']);
const TRACE_CONTEXT = new Set(['traceparent', 'tracestate']);
const SERVER = { kind: SpanKind.SERVER };
const CLIENT = { kind: SpanKind.CLIENT };

export interface ServerSpan {
  readonly context: Context;
  readonly logFields: object;
  /** Without a status, the caller left before it was answered. */
  end(status: number | undefined): void;
}

export interface ClientSpan {
  inject(headers: RawHeaders): string[] | undefined;
  /** Ends the span when the reply's headers arrive. */
  follow(outgoing: ClientRequest): void;
}

export class HttpSpans {
  readonly #telemetry: Telemetry;
  readonly #front: string;
  readonly #serverTime: Histogram | undefined;
  readonly #clientTime: Histogram | undefined;

  constructor(telemetry: Telemetry, front: string) {
    this.#telemetry = telemetry;
    this.#front = front;
    this.#serverTime = durations(telemetry, 'http.server.request.duration', 'HTTP requests that a front answered');
    this.#clientTime = durations(telemetry, 'http.client.request.duration', 'HTTP requests made to an upstream');
  }

  server(incoming: IncomingMessage, template: string | undefined): ServerSpan {
    const { method = '', url = '', headers, socket } = incoming;
    const { tracer, parent: fallback } = this.#telemetry;
    const parent = callerContext(headers.traceparent as string, headers.tracestate as string, fallback);
    const span = tracer.startSpan(spanName(method, template), SERVER, parent);
    const scheme = 'encrypted' in socket ? 'https' : 'http';
    const labels = this.#labels(method, 'http.route', template);
    labels['url.scheme'] = scheme;
    if (span.isRecording()) {
      span.setAttributes({
        'url.path': shownPath(url, template),
        'client.address': socket.remoteAddress,
        'user_agent.original': headers['user-agent'] && clip(headers['user-agent']),
      });
    }
    const startedAt = performance.now();
    return {
      context: trace.setSpan(parent, span),
      get logFields() {
        return traceFields(span);
      },
      end: (status) => end(span, this.#serverTime, startedAt, labels, status, errorType(status, 500)),
    };
  }

  client(
    method: string,
    target: string,
    { endpoint, secure }: Upstream,
    parent: Context,
    { template, resendCount }: { readonly template?: string; readonly resendCount?: number },
  ): ClientSpan {
    const span = this.#telemetry.tracer.startSpan(spanName(method, template), CLIENT, parent);
    if (span.isRecording()) {
      const authority = endpoint.transport === 'tcp' ? endpoint.url.slice(endpoint.url.indexOf('//') + 2) : 'localhost';
      span.setAttributes({
        'server.address': endpoint.transport === 'unix' ? endpoint.path : endpoint.host,
        'server.port': endpoint.transport === 'unix' ? undefined : endpoint.port,
        'url.full': `${secure ? 'https' : 'http'}://${authority}${shownPath(target, template)}`,
        'http.request.resend_count': resendCount || undefined,
      });
    }
    return {
      inject(headers) {
        const added = traceHeaders(span, parent);
        if (!added) return undefined;
        const sent = withoutHeaders(headers, added.tracestate ? TRACE_CONTEXT : TRACEPARENT);
        sent.push('traceparent', added.traceparent);
        if (added.tracestate) sent.push('tracestate', added.tracestate);
        return sent;
      },
      follow: (outgoing) => {
        if (!span.isRecording() && !this.#clientTime) return;
        const startedAt = performance.now();
        let ended = false;
        const finish = (status?: number, error = errorType(status, 400)): void => {
          if (!ended)
            end(span, this.#clientTime, startedAt, this.#labels(method, 'url.template', template), status, error);
          ended = true;
        };
        // A listener for `upgrade` would take charge of the socket. Node closes the request then, with the reply on it.
        const onHead = (): void => finish((outgoing as { res?: IncomingMessage }).res?.statusCode);
        outgoing.on('response', onHead).on('close', onHead);
        outgoing.on('error', ({ code, name }: NodeJS.ErrnoException) => {
          const cancelled = code === 'ECONNRESET' && outgoing.destroyed;
          finish(undefined, cancelled ? undefined : (code ?? name));
        });
      },
    };
  }

  /** The attributes that have few enough values to label a metric. */
  #labels(method: string, templateName: 'http.route' | 'url.template', template: string | undefined): Attributes {
    const labels: Attributes = {
      'http.request.method': KNOWN_METHODS.has(method) ? method : '_OTHER',
      'specgate.front': this.#front,
    };
    if (template !== undefined) labels[templateName] = template;
    return labels;
  }
}

function spanName(method: string, template: string | undefined): string {
  const name = KNOWN_METHODS.has(method) ? method : 'HTTP';
  return template === undefined ? name : `${name} ${template}`;
}

/** A key in a store is its users' own text, and may be a secret. A route with `{key}` shows only its template. */
function shownPath(target: string, template: string | undefined): string {
  if (template?.includes('{key}')) return template;
  // A target may be a whole URL, with a password in it.
  if (!target.startsWith('/')) return clip(parseTarget(target).rawPath);
  const mark = target.indexOf('?');
  return clip(mark < 0 ? target : target.slice(0, mark));
}

function errorType(status: number | undefined, errorsFrom: number): string | undefined {
  return status !== undefined && status >= errorsFrom ? String(status) : undefined;
}

function end(
  span: Span,
  time: Histogram | undefined,
  startedAt: number,
  labels: Attributes,
  status: number | undefined,
  error: string | undefined,
): void {
  if (status !== undefined) labels['http.response.status_code'] = status;
  if (error !== undefined) {
    labels['error.type'] = error;
    span.setStatus({ code: SpanStatusCode.ERROR });
  }
  span.setAttributes(labels).end();
  time?.record(secondsSince(startedAt), labels);
}
