// Server and client spans and durations by the HTTP semantic conventions. Bodies are never recorded, and nor are
// queries: build arguments and exec commands travel in them.
import type { ClientRequest, IncomingMessage } from 'node:http';
import { type Attributes, type Context, SpanKind } from '@opentelemetry/api';
import { type RawHeaders, withoutHeaders } from '../relay/http/message.ts';
import { parseTarget } from '../relay/http/target.ts';
import type { HttpClientSpan, HttpObserver, ServerSpan } from '../relay/observer.ts';
import type { Upstream } from '../relay/upstream.ts';
import { withSender } from './caller.ts';
import { logInternalError } from './log.ts';
import { callerContext, traceHeaders } from './propagation.ts';
import { type Durations, durations, RequestSpan, withServer } from './request-span.ts';
import type { Telemetry } from './start.ts';
import { truncate } from './truncate.ts';

const KNOWN_METHODS = new Set(['CONNECT', 'DELETE', 'GET', 'HEAD', 'OPTIONS', 'PATCH', 'POST', 'PUT', 'TRACE']);
const TRACEPARENT = new Set(['traceparent']);
const TRACE_CONTEXT = new Set(['traceparent', 'tracestate']);
const SERVER = { kind: SpanKind.SERVER };
const CLIENT = { kind: SpanKind.CLIENT };

export class HttpSpans implements HttpObserver {
  readonly #telemetry: Telemetry;
  readonly #front: string;
  readonly #serverTime: Durations;
  readonly #clientTime: Durations;

  constructor(telemetry: Telemetry, front: string) {
    this.#telemetry = telemetry;
    this.#front = front;
    this.#serverTime = durations(telemetry, 'http.server.request.duration', 'HTTP requests that a front answered');
    this.#clientTime = durations(telemetry, 'http.client.request.duration', 'HTTP requests made to an upstream');
  }

  server(incoming: IncomingMessage, template: string | undefined): ServerSpan {
    const { method = '', url = '', headers, socket } = incoming;
    const { tracer, parent: fallback } = this.#telemetry;
    const { 'user-agent': userAgent, 'specgate-actor': actor } = headers as Record<string, string | undefined>;
    const traced = callerContext(headers.traceparent as string, headers.tracestate as string, fallback);
    const parent = withSender(traced, { socket, address: socket.remoteAddress, userAgent, actor });
    const span = tracer.startSpan(spanName(method, template), SERVER, parent);
    if (span.isRecording()) {
      span.setAttributes({
        'url.path': shownPath(url, template),
        'client.address': socket.remoteAddress,
        'user_agent.original': headers['user-agent'] && truncate(headers['user-agent']),
      });
    }
    const labels = this.#labels(method, 'http.route', template);
    labels['url.scheme'] = 'encrypted' in socket ? 'https' : 'http';
    return new IncomingSpan(span, parent, this.#serverTime, labels);
  }

  client(
    method: string,
    target: string,
    { endpoint, secure }: Upstream,
    parent: Context,
    { template, resendCount }: { readonly template?: string; readonly resendCount?: number },
  ): HttpClientSpan {
    const span = this.#telemetry.tracer.startSpan(spanName(method, template), CLIENT, parent);
    if (span.isRecording()) {
      const authority = endpoint.transport === 'tcp' ? endpoint.url.slice(endpoint.url.indexOf('//') + 2) : 'localhost';
      span.setAttributes({
        'url.full': `${secure ? 'https' : 'http'}://${authority}${shownPath(target, template)}`,
        'http.request.resend_count': resendCount || undefined,
      });
    }
    const labels = withServer(this.#labels(method, 'url.template', template), endpoint);
    return new OutgoingSpan(span, parent, this.#clientTime, labels);
  }

  internalError(error: unknown, during?: ServerSpan): void {
    logInternalError(this.#telemetry.log, error, during?.context);
  }

  #labels(method: string, templateName: 'http.route' | 'url.template', template: string | undefined): Attributes {
    const labels: Attributes = { 'http.request.method': shownMethod(method), 'specgate.front': this.#front };
    if (template !== undefined) labels[templateName] = template;
    return labels;
  }
}

class IncomingSpan extends RequestSpan implements ServerSpan {
  end(status: number | undefined): void {
    this.finish('http.response.status_code', status, errorType(status, 500));
  }
}

class OutgoingSpan extends RequestSpan implements HttpClientSpan {
  inject(headers: RawHeaders): string[] | undefined {
    const added = traceHeaders(this.span, this.parent);
    if (!added) return undefined;
    const sent = withoutHeaders(headers, added.tracestate ? TRACE_CONTEXT : TRACEPARENT);
    sent.push('traceparent', added.traceparent);
    if (added.tracestate) sent.push('tracestate', added.tracestate);
    return sent;
  }

  endWith(outgoing: ClientRequest): void {
    if (!this.observed) return;
    const end = (status?: number): void => this.finish('http.response.status_code', status, errorType(status, 400));
    const onHead = (reply: IncomingMessage): void => end(reply.statusCode);
    outgoing.on('response', onHead).on('upgrade', onHead).on('close', end);
    outgoing.on('error', ({ code, name }: NodeJS.ErrnoException) => {
      const cancelled = code === 'ECONNRESET' && outgoing.destroyed;
      this.finish('http.response.status_code', undefined, cancelled ? undefined : (code ?? name));
    });
  }
}

function errorType(status: number | undefined, errorsFrom: number): string | undefined {
  return status !== undefined && status >= errorsFrom ? String(status) : undefined;
}

function shownMethod(method: string): string {
  return KNOWN_METHODS.has(method) ? method : '_OTHER';
}

function spanName(method: string, template: string | undefined): string {
  const name = KNOWN_METHODS.has(method) ? method : 'HTTP';
  return template === undefined ? name : `${name} ${template}`;
}

/** A key in a store is its users' own text, and may be a secret. A route with `{key}` shows only its template. */
function shownPath(target: string, template: string | undefined): string {
  return template?.includes('{key}') ? template : truncate(parseTarget(target).rawPath);
}
