// The record of a guarded write: one span tree, one log line, and its metrics.
import { type Context, type Counter, type Histogram, type Span, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Policy } from '../guard/decide.ts';
import { type ObjectRef, objectKey, NotSent, type Result, type WriteObserver } from '../guard/contract.ts';
import { crashFields, traceFields } from './log.ts';
import { Rivals } from './rivals.ts';
import type { Telemetry } from './start.ts';
import { truncate } from './truncate.ts';

const SECONDS = {
  unit: 's',
  advice: {
    explicitBucketBoundaries: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60],
  },
};

export interface WriteFacts {
  readonly front: string;
  readonly object: ObjectRef;
  readonly policy: Policy;
  /** The client's precondition, if it gave one. */
  readonly version?: string;
}

/** Shared by all fronts, since a write's rival may have come through another. */
export class WriteRecorder {
  readonly telemetry: Telemetry;
  readonly rivals = new Rivals();
  readonly count: Counter;
  readonly waitTime: Histogram;
  readonly upstreamTime: Histogram;
  /** Writes that the upstream would have refused, and that were applied. */
  readonly saved = { rebased: 0, merged: 0 };
  /** Writes that ended in a version conflict which reading again would settle. */
  conflicts = 0;

  constructor(telemetry: Telemetry) {
    this.telemetry = telemetry;
    const { meter } = telemetry;
    this.count = meter.createCounter('specgate.writes', { description: 'Guarded writes, by front, kind and outcome' });
    this.waitTime = meter.createHistogram('specgate.write.wait.duration', {
      description: 'Time spent waiting for a turn',
      ...SECONDS,
    });
    this.upstreamTime = meter.createHistogram('specgate.write.upstream.duration', {
      description: 'Time from the start of a turn to the last reply, side reads and attempts included',
      ...SECONDS,
    });
  }

  /** The record must then be given to the guard, which ends it. */
  begin(facts: WriteFacts, parent: Context): WriteRecord {
    const object = { ...facts.object, id: truncate(facts.object.id) };
    return new WriteRecord(this, { ...facts, object, version: facts.version && truncate(facts.version) }, parent);
  }
}

export class WriteRecord implements WriteObserver {
  /** The parent for the spans of this write's sends and side reads. */
  readonly context: Context;
  readonly #recorder: WriteRecorder;
  readonly #facts: WriteFacts;
  readonly #span: Span;
  #wait: Span;
  readonly #arrivedAt = performance.now();
  #startedAt: number | undefined;
  #attempts = 0;
  #sentWith: string | undefined;
  #currentVersion: string | undefined;
  #notes: Record<string, string | string[] | number> = {};

  constructor(recorder: WriteRecorder, facts: WriteFacts, parent: Context) {
    this.#recorder = recorder;
    this.#facts = facts;
    const { tracer } = recorder.telemetry;
    const attributes = {
      'specgate.front': facts.front,
      'specgate.object.kind': facts.object.kind,
      'specgate.object.id': facts.object.id,
      'specgate.policy': facts.policy,
      'specgate.version.base': facts.version,
    };
    this.#span = tracer.startSpan('specgate.write', { attributes }, parent);
    this.context = trace.setSpan(parent, this.#span);
    this.#wait = tracer.startSpan('specgate.wait', {}, this.context);
  }

  /** How many sends came before the one that is under way. */
  get resendCount(): number {
    return Math.max(0, this.#attempts - 1);
  }

  /** Adds a front's own finding to the log line, and to the span as `specgate.NAME`. Never a spec value. */
  note(name: string, value: string | string[] | number): void {
    this.#notes[name] = value;
    if (this.#span.isRecording()) this.#span.setAttribute(`specgate.${name}`, value);
  }

  queued(holder: WriteObserver): void {
    // A write that outlasts a refusal queues again.
    if (this.#startedAt !== undefined)
      this.#wait = this.#recorder.telemetry.tracer.startSpan('specgate.wait', {}, this.context);
    this.#link(this.#wait, holder, 'holder');
  }

  started(): void {
    this.#startedAt ??= performance.now();
    if (this.#wait.isRecording()) this.#wait.end();
  }

  sending(version: string | undefined): void {
    this.#attempts++;
    this.#sentWith = version;
  }

  compared(currentVersion: string): void {
    this.#currentVersion = truncate(currentVersion);
  }

  comparisonFailed(error: unknown): void {
    const { front, object } = this.#facts;
    const fields = { front, kind: object.kind, id: object.id, ...crashFields(error), ...traceFields(this.#span) };
    this.#recorder.telemetry.log.error(fields, 'cannot compare');
  }

  joined(leader: WriteObserver): void {
    this.started();
    this.#link(this.#span, leader, 'shared-write');
  }

  finished({ outcome, paths, status, version, reason }: Result<unknown>): void {
    if (reason) this.note('reason', reason);
    const { rivals, saved } = this.#recorder;
    if (this.#span.isRecording()) {
      const key = truncate(objectKey(this.#facts.object));
      const collided = outcome === 'conflict' || outcome === 'merged' || outcome === 'unknown-base';
      for (const context of collided ? rivals.since(key, this.#facts.version) : []) {
        this.#span.addLink({ context, attributes: { 'specgate.link': 'rival' } });
      }
      if (status === 'applied') rivals.record(key, this.#span.spanContext(), this.#sentWith, version);
    }
    // A conflict with a reason protects the cluster from the write itself, and must not be got round by a retry.
    if (status === 'stale' && !reason) this.#recorder.conflicts++;
    if (status === 'applied' && (outcome === 'rebased' || outcome === 'merged')) saved[outcome]++;
    this.#end(outcome, status, paths);
  }

  failed(error: unknown): void {
    const refused = error instanceof NotSent;
    const type = refused ? error.reason : 'no-reply';
    this.#notes.error = type;
    this.#span.setAttribute('error.type', type).setStatus({ code: SpanStatusCode.ERROR });
    this.#end(refused ? 'refused' : 'failed', refused ? 'unsent' : 'unknown', []);
  }

  #link(from: Span, to: WriteObserver, relation: string): void {
    if (to instanceof WriteRecord)
      from.addLink({ context: to.#span.spanContext(), attributes: { 'specgate.link': relation } });
  }

  #end(outcome: string, status: string, paths: readonly string[]): void {
    this.started();
    const endedAt = performance.now();
    this.#recorder.telemetry.deferred.add(() => this.#record(endedAt, outcome, status, paths));
  }

  #record(endedAt: number, outcome: string, status: string, paths: readonly string[]): void {
    const { count, waitTime, upstreamTime, telemetry } = this.#recorder;
    const { front, object, policy, version } = this.#facts;
    const startedAt = this.#startedAt ?? this.#arrivedAt;
    const waitMs = startedAt - this.#arrivedAt;
    const upstreamMs = endedAt - startedAt;
    const attempts = this.#attempts;
    this.#span.setAttributes({
      'specgate.outcome': outcome,
      'specgate.status': status,
      'specgate.attempts': attempts,
      'specgate.version.current': this.#currentVersion,
      'specgate.paths': paths.length > 0 ? paths.map(truncate) : undefined,
    });
    this.#span.end(endedAt);
    const labels = { front, kind: object.kind };
    count.add(1, { ...labels, outcome });
    waitTime.record(waitMs / 1000, labels);
    if (attempts > 0) upstreamTime.record(upstreamMs / 1000, labels);
    const times = { waitMs: Math.round(waitMs * 10) / 10, upstreamMs: Math.round(upstreamMs * 10) / 10 };
    const fields = {
      ...labels,
      id: object.id,
      policy,
      outcome,
      status,
      paths,
      attempts,
      version,
      currentVersion: this.#currentVersion,
    };
    const level = status === 'applied' ? 'info' : 'warn';
    telemetry.log[level]({ ...fields, ...times, ...this.#notes, ...traceFields(this.#span) }, 'write');
  }
}
