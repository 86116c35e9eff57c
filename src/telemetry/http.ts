// Server and client spans by the HTTP semantic conventions. Queries, headers and bodies are never recorded.
import type { ClientRequest, IncomingMessage } from 'node:http';
import { type Attributes, type Context, type Span, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { type RawHeaders, withoutHeaders } from '../relay/http/message.ts';
import type { Upstream } from '../relay/upstream.ts';
import { traceFields } from './log.ts';
import { callerContext, traceparentOf } from './propagation.ts';
import type { Telemetry } from './telemetry.ts';

const KNOWN_METHODS = new Set(['CONNECT', 'DELETE', 'GET', 'HEAD', 'OPTIONS', 'PATCH', 'POST', 'PUT', 'TRACE']);
const TRACEPARENT = new Set(['traceparent']);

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

  constructor(telemetry: Telemetry, front: string) {
    this.#telemetry = telemetry;
    this.#front = front;
  }

  server(incoming: IncomingMessage, template: string | undefined): ServerSpan {
    const { method = '', url = '', headers, socket } = incoming;
    const parent = callerContext(headers.traceparent as string | undefined, headers.tracestate as string | undefined);
    const attributes: Attributes = {
      'specgate.front': this.#front,
      'http.request.method': KNOWN_METHODS.has(method) ? method : '_OTHER',
      'http.route': template,
      'url.path': shownPath(url, template),
      'url.scheme': 'encrypted' in socket ? 'https' : 'http',
      'client.address': socket.remoteAddress,
      'user_agent.original': headers['user-agent'],
    };
    const span = this.#telemetry.tracer.startSpan(
      spanName(method, template),
      { kind: SpanKind.SERVER, attributes },
      parent,
    );
    return {
      context: trace.setSpan(parent, span),
      get logFields() {
        return traceFields(span);
      },
      end: (status) => end(span, status, 500),
    };
  }

  client(
    method: string,
    target: string,
    { endpoint, secure }: Upstream,
    parent: Context,
    { template, resendCount }: { readonly template?: string; readonly resendCount?: number },
  ): ClientSpan {
    const authority = endpoint.transport === 'tcp' ? endpoint.url.slice(endpoint.url.indexOf('//') + 2) : 'localhost';
    const attributes: Attributes = {
      'http.request.method': KNOWN_METHODS.has(method) ? method : '_OTHER',
      'server.address': endpoint.transport === 'unix' ? endpoint.path : endpoint.host,
      'server.port': endpoint.transport === 'unix' ? undefined : endpoint.port,
      'url.full': `${secure ? 'https' : 'http'}://${authority}${shownPath(target, template)}`,
      'url.template': template,
      'http.request.resend_count': resendCount || undefined,
    };
    const span = this.#telemetry.tracer.startSpan(
      spanName(method, template),
      { kind: SpanKind.CLIENT, attributes },
      parent,
    );
    return {
      inject(headers) {
        const traceparent = traceparentOf(span);
        return traceparent === undefined
          ? undefined
          : [...withoutHeaders(headers, TRACEPARENT), 'traceparent', traceparent];
      },
      follow(outgoing) {
        if (!span.isRecording()) return;
        const onHead = (reply: IncomingMessage): void => end(span, reply.statusCode, 400);
        outgoing.on('response', onHead).on('error', (error: NodeJS.ErrnoException) => {
          if (span.isRecording())
            span
              .setAttribute('error.type', error.code ?? error.name)
              .setStatus({ code: SpanStatusCode.ERROR })
              .end();
        });
        outgoing.on('close', () => span.isRecording() && span.end());
      },
    };
  }
}

function spanName(method: string, template: string | undefined): string {
  const name = KNOWN_METHODS.has(method) ? method : 'HTTP';
  return template === undefined ? name : `${name} ${template}`;
}

/** A key in a store is its users' own text, and may be a secret. A route with `{key}` shows only its template. */
function shownPath(target: string, template: string | undefined): string {
  return template?.includes('{key}') ? template : withoutQuery(target);
}

function withoutQuery(target: string): string {
  const mark = target.indexOf('?');
  return mark < 0 ? target : target.slice(0, mark);
}

function end(span: Span, status: number | undefined, errorsFrom: number): void {
  if (status !== undefined) span.setAttribute('http.response.status_code', status);
  if (status !== undefined && status >= errorsFrom)
    span.setAttribute('error.type', String(status)).setStatus({ code: SpanStatusCode.ERROR });
  span.end();
}
