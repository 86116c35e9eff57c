// One side of a request or call: its span, and its record in the histogram of the semantic conventions.
import { type Attributes, type Context, type Histogram, type Span, SpanStatusCode, trace } from '@opentelemetry/api';
import { traceFields } from './log.ts';
import type { Telemetry } from './telemetry.ts';

const BOUNDARIES = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];

/** Undefined when nothing reads metrics. */
export function durations({ meter, metered }: Telemetry, name: string, description: string): Histogram | undefined {
  if (!metered) return undefined;
  return meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: BOUNDARIES } });
}

export class Timed {
  protected readonly span: Span;
  protected readonly parent: Context;
  readonly #time: Histogram | undefined;
  readonly #labels: Attributes;
  readonly #startedAt: number;
  #observed: boolean;

  /** `labels` are the attributes that have few enough values to label a metric. The span gets them too. */
  constructor(span: Span, parent: Context, time: Histogram | undefined, labels: Attributes) {
    this.span = span;
    this.parent = parent;
    this.#time = time;
    this.#labels = labels;
    this.#startedAt = time ? performance.now() : 0;
    this.#observed = time !== undefined || span.isRecording();
  }

  /** The parent for what is done on behalf of this request. */
  get context(): Context {
    return trace.setSpan(this.parent, this.span);
  }

  get logFields(): object {
    return traceFields(this.span);
  }

  /** Whether `finish` has anything left to do. */
  protected get observed(): boolean {
    return this.#observed;
  }

  /** Only the first call counts. */
  protected finish(statusName: string, status: string | number | undefined, errorType: string | undefined): void {
    if (!this.#observed) return;
    this.#observed = false;
    const labels = this.#labels;
    if (status !== undefined) labels[statusName] = status;
    if (errorType !== undefined) {
      labels['error.type'] = errorType;
      this.span.setStatus({ code: SpanStatusCode.ERROR });
    }
    this.span.setAttributes(labels).end();
    this.#time?.record((performance.now() - this.#startedAt) / 1000, labels);
  }
}
