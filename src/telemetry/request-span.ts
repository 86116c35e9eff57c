// One side of a request or call: its span, and its record in the histogram of the semantic conventions.
import { type Attributes, type Context, type Histogram, type Span, SpanStatusCode, trace } from '@opentelemetry/api';
import type { DeferredTasks } from '../relay/deferred.ts';
import type { Endpoint } from '../relay/endpoint.ts';
import type { Telemetry } from './start.ts';

const BOUNDARIES = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];

export interface Durations {
  /** Absent when nothing reads metrics. */
  readonly histogram?: Histogram;
  readonly deferred: DeferredTasks;
}

export function durations({ meter, metered, deferred }: Telemetry, name: string, description: string): Durations {
  const options = { description, unit: 's', advice: { explicitBucketBoundaries: BOUNDARIES } };
  return { histogram: metered ? meter.createHistogram(name, options) : undefined, deferred };
}

/** Adds the upstream's address to a client's labels. A unix socket has a path, and no port. */
export function withServer(labels: Attributes, endpoint: Endpoint): Attributes {
  labels['server.address'] = endpoint.transport === 'unix' ? endpoint.path : endpoint.host;
  if (endpoint.transport !== 'unix' && endpoint.port !== undefined) labels['server.port'] = endpoint.port;
  return labels;
}

export class RequestSpan {
  protected readonly span: Span;
  protected readonly parent: Context;
  /** Whether `finish` has anything left to do. */
  protected observed: boolean;
  readonly #time: Durations;
  readonly #labels: Attributes;
  readonly #startedAt: number;

  /** `labels` are the attributes that have few enough values to label a metric. The span gets them too. */
  constructor(span: Span, parent: Context, time: Durations, labels: Attributes) {
    this.span = span;
    this.parent = parent;
    this.#time = time;
    this.#labels = labels;
    this.#startedAt = performance.now();
    this.observed = time.histogram !== undefined || span.isRecording();
  }

  /** The parent for what is done on behalf of this request. */
  get context(): Context {
    return trace.setSpan(this.parent, this.span);
  }

  /** Only the first call counts. */
  protected finish(statusName: string, status: string | number | undefined, errorType: string | undefined): void {
    if (!this.observed) return;
    this.observed = false;
    const endedAt = performance.now();
    this.#time.deferred.add(() => this.#record(endedAt, statusName, status, errorType));
  }

  #record(endedAt: number, statusName: string, status?: string | number, errorType?: string): void {
    const labels = this.#labels;
    if (status !== undefined) labels[statusName] = status;
    if (errorType !== undefined) {
      labels['error.type'] = errorType;
      this.span.setStatus({ code: SpanStatusCode.ERROR });
    }
    this.span.setAttributes(labels).end(endedAt);
    this.#time.histogram?.record((endedAt - this.#startedAt) / 1000, labels);
  }
}
