// Limits how many traces plain reads may start. Their spans are a quarter of what a read costs the sidecar, and a flood
// of them would push the spans of writes out of the export queue.
import { SpanKind } from '@opentelemetry/api';
import { type Sampler, SamplingDecision, type SamplingResult } from '@opentelemetry/sdk-trace';

const READS_PER_SECOND = 100;
/** Enough for all the reads of a large deploy, which come at once. */
const BURST = 500;
/** The name of a server span: an HTTP method and route, or a gRPC method. */
const READ = /^(GET|HEAD)( |$)|\/(Get|List|Range)\w*$/;

const RECORD: SamplingResult = { decision: SamplingDecision.RECORD_AND_SAMPLED };
const DROP: SamplingResult = { decision: SamplingDecision.NOT_RECORD };

/** For spans with no parent. It is a token bucket for reads, and records all else. */
export class ReadSampler implements Sampler {
  #tokens = BURST;
  #filledAt = performance.now();

  shouldSample(_context: unknown, _traceId: string, name: string, kind: SpanKind): SamplingResult {
    if (kind !== SpanKind.SERVER || !READ.test(name)) return RECORD;
    const now = performance.now();
    this.#tokens = Math.min(BURST, this.#tokens + ((now - this.#filledAt) * READS_PER_SECOND) / 1000);
    this.#filledAt = now;
    if (this.#tokens < 1) return DROP;
    this.#tokens--;
    return RECORD;
  }

  toString(): string {
    return `ReadSampler{${READS_PER_SECOND}/s}`;
  }
}
